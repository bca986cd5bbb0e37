#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/base/clock.h"

namespace mqgnn {

// Shows a run's loss, rate and time left on standard error: a bar that is redrawn on a terminal,
// and otherwise a plain line every few seconds.
class Progress {
 public:
  // `done` steps were taken by an earlier job.
  Progress(int64_t done, int64_t steps, int64_t steps_per_epoch);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void OnStep(int64_t step, float loss);
  void OnEvaluation(double score) { valid_ = score; }

  // Leaves the final figures as a line of the log.
  void Finish();

 private:
  std::string Figures() const;
  void DrawBar() const;

  int64_t done_;
  int64_t steps_;
  int64_t steps_per_epoch_;
  bool terminal_;
  int64_t step_ = 0;
  int64_t shown_step_ = 0;
  float loss_ = 0;
  std::optional<double> valid_;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace mqgnn
