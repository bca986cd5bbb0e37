#include "common/daemon/metrics_page.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <cmath>
#include <filesystem>

#include "common/base/host.h"
#include "common/base/program.h"

namespace mqgnn {

using prometheus::MetricType;

struct MetricsPage::Families {
  std::vector<prometheus::MetricFamily> all;
};

MetricsPage::MetricsPage() : families_(std::make_unique<Families>()) {
  std::error_code ignored;
  const auto descriptors =
      std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {});
  Add("build_info", 1, "The version.", {{"version", VersionText()}});
  Add("private_memory_bytes", PrivateMemory(), "Resident, without the mapped dataset.");
  Add("open_descriptors", descriptors, "Of the process.");
}

MetricsPage::~MetricsPage() = default;

void MetricsPage::AddNumber(const std::string& name, double value, const char* help,
                            const Labels& labels) {
  std::vector<prometheus::MetricFamily>& all = families_->all;
  if (all.empty() || all.back().name != "mqgnn_" + name)
    all.push_back({"mqgnn_" + name, help,
                   name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge});
  prometheus::ClientMetric metric{.counter = {value}, .gauge = {value}};
  for (const auto& [label, text] : labels) metric.label.push_back({label, text});
  all.back().metric.push_back(std::move(metric));
}

void MetricsPage::Add(const Latencies& latencies) {
  prometheus::ClientMetric metric{.histogram = {.sample_sum = latencies.sum}};
  for (size_t i = 0; i < latencies.counts.size(); ++i) {
    metric.histogram.sample_count += latencies.counts[i];
    metric.histogram.bucket.push_back({metric.histogram.sample_count, i < Latencies::kBounds.size()
                                                                          ? Latencies::kBounds[i]
                                                                          : INFINITY});
  }
  families_->all.push_back({"mqgnn_request_duration_seconds",
                            "From a request's arrival until its answer is ready.",
                            MetricType::Histogram,
                            {metric}});
}

std::string MetricsPage::Text() const {
  return prometheus::TextSerializer().Serialize(families_->all);
}

}  // namespace mqgnn
