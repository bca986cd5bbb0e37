#include "graph_server/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <cmath>
#include <filesystem>

#include "common/base/host.h"
#include "common/base/program.h"

namespace mqgnn {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

// By Call, and by Status.
constexpr std::array kCallNames = {"unknown", "hello", "probe", "sample",
                                   "read",    "list",  "sum",   "file"};
constexpr std::array kStatusNames = {"ok",     "bad_request", "wrong_version", "wrong_dataset",
                                     "failed", "too_large",   "busy",          "draining"};

ClientMetric Sample(double value, std::vector<ClientMetric::Label> labels = {}) {
  return {.label = std::move(labels), .counter = {value}, .gauge = {value}};
}

MetricFamily Single(const std::string& name, double value, const char* help) {
  const MetricType type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
  return {"mqgnn_" + name, help, type, {Sample(value)}};
}

MetricFamily Requests(const ServerStatus& status) {
  MetricFamily family{"mqgnn_requests_total", "Answers, by call and status.", MetricType::Counter};
  for (const auto& [kind, count] : status.requests) {
    family.metric.push_back(Sample(count, {{"call", kCallNames.at(Index(kind.first))},
                                           {"status", kStatusNames.at(Index(kind.second))}}));
  }
  return family;
}

MetricFamily Latencies(const ServerStatus& status) {
  ClientMetric metric{.histogram = {.sample_sum = status.latency_sum}};
  const auto& bounds = ServerStatus::kLatencyBounds;
  for (size_t i = 0; i < status.latencies.size(); ++i) {
    metric.histogram.sample_count += status.latencies[i];
    metric.histogram.bucket.push_back(
        {metric.histogram.sample_count, i < bounds.size() ? bounds[i] : INFINITY});
  }
  return {"mqgnn_request_duration_seconds",
          "From a request's arrival until its answer is ready.",
          MetricType::Histogram,
          {metric}};
}

int64_t CountDescriptors() {
  std::error_code ignored;
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {});
}

}  // namespace

std::string MetricsText(const ServerStatus& status, bool healthy) {
  const ServerLoad& load = status.load;
  return prometheus::TextSerializer().Serialize({
      {"mqgnn_build_info",
       "The version.",
       MetricType::Gauge,
       {Sample(1, {{"version", VersionText()}})}},
      Single("healthy", healthy ? 1 : 0, "1 unless it is starting, draining or stuck."),
      Single("uptime_seconds", load.uptime_seconds, "Since it began to serve."),
      Single("connections", load.connections, "Open connections."),
      Single("jobs", load.jobs, "Connected jobs that asked in the last ten seconds."),
      Single("open_requests", load.open_requests, "Waiting, being worked on or being sent."),
      Single("memory_used_bytes", load.memory_used, "Held by open requests."),
      Single("memory_limit_bytes", load.memory, "The value of --memory."),
      Single("private_memory_bytes", PrivateMemory(), "Resident, without the mapped dataset."),
      Single("open_descriptors", CountDescriptors(), "Of the process."),
      Single("worker_seconds_total", status.worked_seconds, "Spent on requests, by all workers."),
      Single("received_bytes_total", status.received_bytes, "Of requests."),
      Single("sent_bytes_total", status.sent_bytes, "Of replies."),
      Single("cut_connections_total", status.cut_connections, "Cut for passing a limit."),
      Single("refused_keys_total", status.refused_keys, "Clients whose key is not in --allow."),
      Requests(status),
      Latencies(status),
  });
}

}  // namespace mqgnn
