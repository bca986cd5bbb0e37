#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace mqgnn {

// Keeps the uses of one seed apart. The values are part of every seeded result.
enum class Purpose : uint8_t {
  kWeights = 1,
  kOrder = 2,
  kSampling = 3,
  kDropout = 4,
  kEvaluation = 5,
  kSplit = 6,
  kPartition = 7,
  kGenerate = 8,
};

// The output function of SplitMix64 (Steele, Lea and Flood, 2014): a bijection on 64 bits.
constexpr uint64_t MixBits(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

// A counter-based generator: a draw is a pure function of the key and a counter, so it depends on
// no rank, thread or timing. Derive a key per use, as in `key.With(step).With(hop)`.
struct RandomKey {
  uint64_t value = 0;

  static constexpr RandomKey For(Purpose purpose, int64_t seed) {
    return RandomKey{static_cast<uint64_t>(purpose)}.With(0).With(seed);
  }

  constexpr RandomKey With(int64_t field) const { return {MixBits(Bits(field) ^ value)}; }

  constexpr uint64_t Bits(int64_t counter) const {
    return MixBits(value + (static_cast<uint64_t>(counter) + 1) * 0x9E3779B97F4A7C15);
  }

  // Uniform in [0, bound), with a bias below bound / 2^64.
  constexpr int64_t Below(int64_t bound, int64_t counter) const {
    return static_cast<int64_t>((static_cast<__uint128_t>(Bits(counter)) * bound) >> 64);
  }

  // Uniform in [0, 1).
  constexpr double Uniform(int64_t counter) const {
    return static_cast<double>(Bits(counter) >> 11) * 0x1p-53;
  }
};

// A keyed shuffle of [0, size) that is evaluated one index at a time, in constant memory: a
// Feistel network on the next power of four, repeated until the result is in range.
class Permutation {
 public:
  Permutation(int64_t size, RandomKey key)
      : size_(size), half_bits_(std::max<int>(2, (std::bit_width(size_ - 1) + 1) / 2)), key_(key) {}

  int64_t operator()(int64_t index) const {
    const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
    auto x = static_cast<uint64_t>(index);
    do {
      uint64_t left = x >> half_bits_;
      uint64_t right = x & mask;
      for (uint64_t round = 0; round < kRounds; ++round) {
        const uint64_t mixed = left + key_.Bits(static_cast<int64_t>(right * kRounds + round));
        left = right;
        right = mixed & mask;
      }
      x = left << half_bits_ | right;
    } while (x >= size_);
    return static_cast<int64_t>(x);
  }

 private:
  static constexpr uint64_t kRounds = 8;

  uint64_t size_;
  int half_bits_;
  RandomKey key_;
};

}  // namespace mqgnn
