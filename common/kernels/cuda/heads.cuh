#pragma once

#include "common/kernels/cuda/launch.cuh"

// How the lanes of a warp share the heads of a row. A head gets a team of lanes, with eight columns
// for each. A slice has as many heads as a warp has teams, or 256 columns of a wider head.
namespace mqgnn {

inline constexpr int kColumnsOfLane = 8;
inline constexpr int kColumnsOfWarp = kColumnsOfLane * kLanes;

template <class T>
struct LaneValues {
  T at[kColumnsOfLane];
};
using Floats = LaneValues<float>;

template <class Each>
__device__ __forceinline__ void ForEachColumn(Each each) {
#pragma unroll
  for (int k = 0; k < kColumnsOfLane; ++k) each(k);
}

struct Heads {
  Heads(int64_t count, int64_t width)
      : count(static_cast<int>(count)), width(static_cast<int>(width)) {
    while (team < kLanes && team * kColumnsOfLane < this->width) team *= 2;
  }

  constexpr int pieces() const { return static_cast<int>(CeilDiv(width, kColumnsOfWarp)); }
  constexpr int64_t slices() const { return CeilDiv(count, kLanes / team) * pieces(); }

  int count;
  int width;  // Of one.
  int team = 1;
};

// One lane's place in the slice blockIdx.y. Its functions take the start of a head's columns.
class HeadLane {
 public:
  __device__ explicit HeadLane(const Heads& heads)
      : heads_(heads),
        head_(static_cast<int>(blockIdx.y) / heads.pieces() * (kLanes / heads.team) +
              Lane() / heads.team),
        first_(static_cast<int>(blockIdx.y) % heads.pieces() * kColumnsOfWarp),
        member_(Lane() & (heads.team - 1)) {}

  __device__ bool idle() const { return head_ >= heads_.count; }
  __device__ bool leads() const { return first_ == 0 && member_ == 0; }  // One lane of a head does.
  __device__ int head() const { return head_; }
  // The number of its head in a row, counted through all rows.
  __device__ int64_t In(int64_t row) const { return row * heads_.count + head_; }

  // Its columns of the piece from `first` on, with zeros past the end.
  template <class T>
  __device__ __forceinline__ LaneValues<T> Load(const T* head, int first) const {
    LaneValues<T> values;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int column = ColumnOf(first, half);
      Four<T> four = {};
      if (IsWhole(head, column)) {
        four = *reinterpret_cast<const Four<T>*>(head + column);
      } else {
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          if (column + k < heads_.width) four.at[k] = head[column + k];
        }
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) values.at[4 * half + k] = four.at[k];
    }
    return values;
  }
  template <class T>
  __device__ __forceinline__ LaneValues<T> Load(const T* head) const {
    return Load(head, first_);
  }

  template <class T>
  __device__ __forceinline__ void Store(const LaneValues<T>& values, T* head) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int column = ColumnOf(first_, half);
      Four<T> four;
#pragma unroll
      for (int k = 0; k < 4; ++k) four.at[k] = values.at[4 * half + k];
      if (IsWhole(head, column)) {
        *reinterpret_cast<Four<T>*>(head + column) = four;
        continue;
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        if (column + k < heads_.width) head[column + k] = four.at[k];
      }
    }
  }

  // For a whole team, whose lanes all get the same bits: the sum of `terms(first)` over the lanes,
  // and over all pieces of the head.
  template <class Terms>
  __device__ __forceinline__ float Total(Terms terms) const {
    float sum = terms(0);
    for (int first = kColumnsOfWarp; first < heads_.width; first += kColumnsOfWarp)
      sum += terms(first);
    for (int distance = heads_.team / 2; distance > 0; distance /= 2)
      sum += __shfl_xor_sync(0xFFFFFFFF, sum, distance);
    return sum;
  }

  __device__ __forceinline__ float Dot(const float* one, const float* other) const {
    return Total([&](int first) {
      const Floats left = Load(one, first);
      const Floats right = Load(other, first);
      float sum = 0;
      ForEachColumn([&](int k) { sum += left.at[k] * right.at[k]; });
      return sum;
    });
  }

 private:
  // One access of 16 bytes.
  template <class T>
  struct alignas(16) [[gnu::may_alias]] Four {
    T at[4];
  };

  __device__ int ColumnOf(int first, int half) const {
    return first + 4 * (half * heads_.team + member_);
  }
  __device__ bool IsWhole(const void* head, int column) const {
    return reinterpret_cast<uintptr_t>(head) % 16 == 0 && column + 4 <= heads_.width;
  }

  Heads heads_;
  int head_;
  int first_;
  int member_;
};

}  // namespace mqgnn
