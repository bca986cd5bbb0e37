#pragma once

#include <cstdint>
#include <type_traits>

namespace mqgnn {

// A node's internal id. Each part owns a contiguous range, so it changes with the partition.
enum class NodeId : int64_t {};

// A node's position in the input. The same for every partition, so it keys all randomness.
enum class Ordinal : int64_t {};

// A position in one batch's matrix.
enum class Row : int32_t {};

template <class Id>
  requires std::is_enum_v<Id>
constexpr int64_t Index(Id id) {
  return static_cast<int64_t>(id);
}

// A half-open interval.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

// Piece `index` of `total` items cut into `pieces` whose sizes differ by at most one.
constexpr Range EvenShare(int64_t total, int64_t pieces, int64_t index) {
  const auto start = [&](int64_t i) {
    return total / pieces * i + (i < total % pieces ? i : total % pieces);
  };
  return {.begin = start(index), .end = start(index + 1)};
}

constexpr int64_t CeilDiv(int64_t count, int64_t divisor) {
  return count / divisor + (count % divisor > 0 ? 1 : 0);
}

}  // namespace mqgnn
