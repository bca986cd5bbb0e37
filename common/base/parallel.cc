#include "common/base/parallel.h"

#include <omp.h>

#include <algorithm>
#include <exception>

namespace mqgnn {

void ParallelFor(int64_t count, int64_t grain, const std::function<void(Range)>& body) {
#ifdef __SANITIZE_THREAD__
  constexpr bool kUseTeam = false;  // The sanitizer cannot see the OpenMP runtime's barriers.
#else
  constexpr bool kUseTeam = true;
#endif
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) if (kUseTeam && count > grain)
  for (int64_t begin = 0; begin < count; begin += grain) {
    try {
      body({.begin = begin, .end = std::min(count, begin + grain)});
    } catch (...) {
#pragma omp critical(mqgnn_parallel_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void SetParallelThreads(int threads) { omp_set_num_threads(threads); }

}  // namespace mqgnn
