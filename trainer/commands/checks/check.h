#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "common/base/random.h"
#include "common/comm/communicator.h"
#include "common/device/device.h"

// Self-tests that need no test framework, so that `mqgnn doctor`, `scripts/gpu-check` and the test
// suite all run the same ones.
namespace mqgnn {

// A wrong result. A check throws it only after its last collective, so the ranks stay in step.
class Mismatch : public Error {
 public:
  using Error::Error;
};

struct Check {
  std::string name;
  std::function<void()> run;
};
using Checks = std::vector<Check>;

// Within `tolerance` times the largest expected magnitude.
inline void RequireClose(std::string_view what, std::span<const float> found,
                         std::span<const float> expected, double tolerance) {
  if (found.size() != expected.size()) {
    throw Mismatch("{} has {} values, and should have {}", what, found.size(), expected.size());
  }
  double largest = 0;
  for (const float value : expected) largest = std::max<double>(largest, std::abs(value));
  for (size_t i = 0; i < found.size(); ++i) {
    if (std::abs(found[i] - expected[i]) <= tolerance * largest) continue;
    throw Mismatch("{}: value {} is {}, and should be {}", what, i, found[i], expected[i]);
  }
}

// Bit for bit.
template <class Found, class Expected>
void RequireEqual(std::string_view what, const Found& found, const Expected& expected) {
  const auto [at, other] =
      std::ranges::mismatch(std::as_bytes(std::span(found)), std::as_bytes(std::span(expected)));
  if (at == std::as_bytes(std::span(found)).end() && std::ssize(found) == std::ssize(expected))
    return;
  throw Mismatch("{}: {} values differ from the {} expected, from byte {} on", what,
                 std::size(found), std::size(expected),
                 at - std::as_bytes(std::span(found)).begin());
}

// In [-1, 1).
inline std::vector<float> NoiseValues(int64_t count, int64_t seed) {
  const RandomKey key = RandomKey::For(Purpose::kGenerate, seed);
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(2 * key.Uniform(i) - 1);
  return values;
}

// The contract of a Communicator, on whichever device it has. Every rank runs them, in order.
Checks CollectiveChecks(Communicator& comm, const std::string& name);

// The vectorised kernels against plain loops.
Checks CpuKernelChecks();

// The CUDA kernels against plain loops, or against the CPU where that must give the same bits. The
// stream must outlive them.
Checks GpuKernelChecks(Stream& stream);

// The same for each way to draw, for the matrices of the blocks, and for finding their rows.
Checks GpuSamplingChecks(Stream& stream);

}  // namespace mqgnn
