#include "graph_server/metrics.h"

namespace mqgnn {
namespace {

// By Call, and by Status.
constexpr std::array kCallNames = {"unknown", "hello", "probe", "sample", "read",
                                   "list",    "sum",   "file",  "ask",    "recall"};
constexpr std::array kStatusNames = {"ok",     "bad_request", "wrong_version", "wrong_dataset",
                                     "failed", "too_large",   "busy",          "draining"};
static_assert(kCallNames.size() == static_cast<size_t>(Call::kRecall) + 1);

}  // namespace

std::string MetricsText(const ServerStatus& status, bool healthy) {
  const ServerLoad& load = status.load;
  MetricsPage page;
  page.Add("healthy", healthy ? 1 : 0, "1 unless it is starting, draining or stuck.");
  page.Add("uptime_seconds", load.uptime_seconds, "Since it began to serve.");
  page.Add("connections", load.connections, "Open connections.");
  page.Add("jobs", load.jobs, "Connected jobs that asked in the last ten seconds.");
  for (const auto& [fingerprint, jobs] : load.datasets)
    page.Add("dataset_jobs", jobs, "Connected jobs, for each version of the dataset that is held.",
             {{"dataset", fingerprint}});
  page.Add("open_requests", load.open_requests, "Waiting, being worked on or being sent.");
  page.Add("memory_used_bytes", load.memory_used, "Held by open requests.");
  page.Add("memory_limit_bytes", load.memory, "The value of --memory.");
  page.Add("worker_seconds_total", status.worked_seconds, "Spent on requests, by all workers.");
  page.Add("received_bytes_total", status.received_bytes, "Of requests.");
  page.Add("sent_bytes_total", status.sent_bytes, "Of replies.");
  page.Add("cut_connections_total", status.cut_connections, "Cut for passing a limit.");
  page.Add("refused_keys_total", status.refused_keys, "Clients whose key is not in --allow.");
  for (const auto& [kind, count] : status.requests) {
    page.Add("requests_total", count, "Answers, by call and status.",
             {{"call", kCallNames.at(Index(kind.first))},
              {"status", kStatusNames.at(Index(kind.second))}});
  }
  page.Add(status.latencies);
  return page.Text();
}

}  // namespace mqgnn
