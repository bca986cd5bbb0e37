#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace mqgnn {

// Requests by the seconds from their arrival to their answer.
struct Latencies {
  static constexpr std::array kBounds = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                         0.05,   0.1,     0.25,   0.5,   1.0,    2.5,   5.0,  10.0};

  void Add(double seconds) {
    ++counts[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
    sum += seconds;
  }

  std::array<int64_t, kBounds.size() + 1> counts{};  // The last are over all bounds.
  double sum = 0;
};

// What /metrics answers, for Prometheus. It starts with the figures that any process has.
class MetricsPage {
 public:
  static constexpr const char* kContentType = "text/plain; version=0.0.4";
  using Labels = std::vector<std::pair<std::string, std::string>>;

  MetricsPage();
  ~MetricsPage();

  // The name gets mqgnn_ in front. One that ends in _total is a counter. Consecutive values of one
  // name differ in their labels.
  void Add(const std::string& name, const auto& value, const char* help,
           const Labels& labels = {}) {
    AddNumber(name, static_cast<double>(value), help, labels);
  }
  void Add(const Latencies& latencies);

  std::string Text() const;

 private:
  struct Families;

  void AddNumber(const std::string& name, double value, const char* help, const Labels& labels);

  std::unique_ptr<Families> families_;
};

}  // namespace mqgnn
