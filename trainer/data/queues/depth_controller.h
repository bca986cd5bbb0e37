#pragma once

#include <cmath>
#include <cstdint>
#include <deque>

namespace mqgnn {

// Chooses the depth of the pipeline's queues from the last few steps. It reads no clock.
//
// The depth covers the slowest recent preparation: max(preparation) / mean(computation), rounded
// up. But where the servers or the cores are the limit, each further batch under way only
// makes all of them slower, and that rule would deepen the queues without end. So the depth also
// stays within twice what the best mean preparation would need. That best is forgotten when the
// steps get much slower for want of batches, as after a change in the network.
class DepthController {
 public:
  static constexpr int64_t kMostDepth = 64;

  struct Step {
    double prepare_seconds = 0;  // Sampling and gathering, with their waits for servers.
    double compute_seconds = 0;
    double wait_seconds = 0;  // For the batch.
    int64_t batch_bytes = 0;  // What one more place in both queues would hold.
    int64_t spare_bytes = 0;  // What the queues may hold in all.
  };

  // The depth from now on. It is 1 if memory allows no more.
  int64_t Observe(const Step& step);

 private:
  std::deque<Step> recent_;
  double best_preparation_ = INFINITY;
  double best_pace_ = INFINITY;
  int64_t slow_steps_ = 0;
};

}  // namespace mqgnn
