#include "trainer/data/queues/depth_controller.h"

#include <algorithm>
#include <cmath>

namespace mqgnn {
namespace {

constexpr size_t kWindow = 32;
constexpr double kMuchSlower = 1.5;
constexpr int64_t kLastingChange = 100;  // Steps.

}  // namespace

int64_t DepthController::Observe(const Step& step) {
  recent_.push_back(step);
  if (recent_.size() > kWindow) recent_.pop_front();
  const auto count = static_cast<double>(recent_.size());
  double slowest = 0;
  double preparation = 0;
  double computation = 1e-9;
  double waiting = 0;
  int64_t largest = 1;
  for (const Step& past : recent_) {
    slowest = std::max(slowest, past.prepare_seconds);
    preparation += past.prepare_seconds / count;
    computation += past.compute_seconds / count;
    waiting += past.wait_seconds / count;
    largest = std::max(largest, past.batch_bytes);
  }
  const double pace = computation + waiting;
  slow_steps_ = pace > kMuchSlower * std::max(best_pace_, computation) ? slow_steps_ + 1 : 0;
  if (slow_steps_ == kLastingChange) {
    best_preparation_ = best_pace_ = INFINITY;
  }
  best_preparation_ = std::min(best_preparation_, preparation);
  if (recent_.size() == kWindow) best_pace_ = std::min(best_pace_, pace);
  const double cover = std::min(slowest, 2 * best_preparation_ + computation) / computation;
  const auto wanted = static_cast<int64_t>(std::clamp<double>(std::ceil(cover), 1, kMostDepth));
  return std::clamp<int64_t>(step.spare_bytes / largest, 1, wanted);
}

}  // namespace mqgnn
