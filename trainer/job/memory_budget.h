#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace mqgnn {

// How much of what is left a use may have, where its need does not say so.
struct MemoryShare {
  int64_t parts;
  int64_t of;
};

inline constexpr MemoryShare kTableShare{1, 2};  // These four are kept for a whole run.
inline constexpr MemoryShare kCacheShare{1, 4};
inline constexpr MemoryShare kReuseShare{1, 4};
inline constexpr MemoryShare kValidationShare{1, 8};
inline constexpr MemoryShare kListShare{1, 2};      // For each list that has all nodes.
inline constexpr MemoryShare kWalkStepShare{1, 2};  // For the steps of `embed` that are computed,
inline constexpr MemoryShare kPassShare{1, 4};      // and for those of each of two passes.
inline constexpr MemoryShare kPythonBatchShare{1, 2};
inline constexpr MemoryShare kPythonQueueShare{1, 4};
inline constexpr MemoryShare kEvaluationShare{1, 2};  // The queues stay full meanwhile.
inline constexpr MemoryShare kResultShare{1, 4};  // For scores, and rows on their way to a file.
inline constexpr MemoryShare kPredictionShare{3, 4};  // For the layers of `predict`,
inline constexpr MemoryShare kOutputShare{1, 8};      // and for its outputs.
inline constexpr MemoryShare kIdleShare{1, 8};        // For blocks that the pool keeps.

// One rank's memory on the host or on its GPU, and what it has been granted to.
class MemoryBudget {
 public:
  // `option` is the one that sets it.
  MemoryBudget(int64_t total, const char* option) : left_(total), option_(option) {}

  int64_t left() const { return left_; }
  int64_t Of(MemoryShare share) const { return left_ / share.of * share.parts; }

  // Grants `bytes` for the rest of the job. If they are not left, it throws InputError, which asks
  // to lower `remedy`.
  void Grant(const std::string& use, int64_t bytes, const std::string& remedy = "");

  // Such as "12 MiB for the model, and 1012 MiB for steps and evaluation".
  std::string Describe() const;

 private:
  int64_t left_;
  const char* option_;
  std::vector<std::pair<std::string, int64_t>> granted_;
};

}  // namespace mqgnn
