#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <vector>

namespace mqgnn {

// A curve of bounded length. When it is full, neighbouring points merge into their means.
template <size_t kValues>
class Series {
 public:
  using Point = std::array<double, kValues>;

  void Add(const Point& point) {
    if (sums_.size() == kMostPoints && in_last_ == width_) Halve();
    if (sums_.empty() || in_last_ == width_) {
      sums_.emplace_back();
      in_last_ = 0;
    }
    std::ranges::transform(sums_.back(), point, sums_.back().begin(), std::plus());
    ++in_last_;
  }

  std::vector<Point> Means() const {
    std::vector<Point> means = sums_;
    for (Point& point : means) {
      for (double& value : point)
        value /= static_cast<double>(&point == &means.back() ? in_last_ : width_);
    }
    return means;
  }

 private:
  static constexpr size_t kMostPoints = 400;

  void Halve() {
    for (size_t i = 0; i < kMostPoints / 2; ++i)
      std::ranges::transform(sums_[2 * i], sums_[2 * i + 1], sums_[i].begin(), std::plus());
    sums_.resize(kMostPoints / 2);
    in_last_ = width_ *= 2;
  }

  std::vector<Point> sums_;
  int64_t width_ = 1;
  int64_t in_last_ = 0;
};

}  // namespace mqgnn
