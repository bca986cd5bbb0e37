#include "common/base/parallel.h"
#include "common/kernels/embedding/kernels.h"
#include "common/kernels/embedding/one_thread.h"

// Highway compiles this file once per instruction set, and the compiler vectorises what is inlined.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/teams.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Keeps the sums of the two inner loops in registers.
struct VectorTeam : OneThread {
  using Tag = hn::ScalableTag<float>;
  static constexpr Tag kTag{};
  static constexpr int64_t kWidth = hn::MaxLanes(kTag);

  float Dot(const float* one, const float* other, int64_t count) const {
    auto even = hn::Zero(kTag);
    auto odd = even;
    int64_t at = 0;
    for (; at + 2 * kWidth <= count; at += 2 * kWidth) {
      even = hn::MulAdd(hn::LoadU(kTag, one + at), hn::LoadU(kTag, other + at), even);
      odd =
          hn::MulAdd(hn::LoadU(kTag, one + at + kWidth), hn::LoadU(kTag, other + at + kWidth), odd);
    }
    for (; at < count; at += kWidth) {
      even = hn::MulAdd(hn::LoadN(kTag, one + at, count - at),
                        hn::LoadN(kTag, other + at, count - at), even);
    }
    return hn::ReduceSum(kTag, hn::Add(even, odd));
  }

  template <class Term>
  void Sum(float* out, int64_t width, int64_t terms, Term term) const {
    constexpr int64_t kTermsAtOnce = 64;
    Weighted some[kTermsAtOnce];
    for (int64_t first = 0; first < terms; first += kTermsAtOnce) {
      size_t count = 0;
      for (int64_t j = first; j < std::min(terms, first + kTermsAtOnce); ++j) {
        some[count] = term(j);
        count += some[count].weight != 0 ? 1 : 0;
      }
      int64_t at = 0;
      for (; at + 8 * kWidth <= width; at += 8 * kWidth) Add<8>({some, count}, at, first > 0, out);
      for (; at + 4 * kWidth <= width; at += 4 * kWidth) Add<4>({some, count}, at, first > 0, out);
      for (; at + kWidth <= width; at += kWidth) Add<1>({some, count}, at, first > 0, out);
      for (; at < width; ++at) {
        float sum = first > 0 ? out[at] : 0;
        for (const Weighted& each : std::span(some, count)) sum += each.weight * each.row[at];
        out[at] = sum;
      }
    }
  }

  template <int kVectors>
  static void Add(std::span<const Weighted> terms, int64_t at, bool resumes, float* out) {
    hn::Vec<Tag> sums[kVectors];
    for (int v = 0; v < kVectors; ++v)
      sums[v] = resumes ? hn::LoadU(kTag, out + at + v * kWidth) : hn::Zero(kTag);
    for (const Weighted& term : terms) {
      const auto weight = hn::Set(kTag, term.weight);
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(weight, hn::LoadU(kTag, term.row + at + v * kWidth), sums[v]);
    }
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[v], kTag, out + at + v * kWidth);
  }
};

template <class Kernel>
HWY_FLATTEN HWY_NOINLINE void RunRange(const Kernel& given, Range items) {
  constexpr int64_t kAhead = 6;
  const Kernel kernel = given;  // Which no store can alias.
  for (int64_t i = items.begin; i < items.end; ++i) {
    if constexpr (requires { kernel.Reads(i); }) {
      const RowAhead wanted = kernel.Reads(std::min(i + kAhead, items.end - 1));
      for (int64_t at = 0; wanted.row != nullptr && at < wanted.floats + 15; at += 16)
        __builtin_prefetch(wanted.row + std::min(at, wanted.floats - 1));
    }
    kernel(VectorTeam(), i);
  }
}

void RunTeamsOn(const TeamKernel& kernel, Range items) {
  std::visit([&](const auto& one) { RunRange(one, items); }, kernel);
}

}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(RunTeamsOn);

void RunTeams(const TeamKernel& kernel, int64_t count) {
  constexpr int64_t kRowsAtOnce = 256;
  ParallelFor(count, kRowsAtOnce,
              [&](Range items) { HWY_DYNAMIC_DISPATCH(RunTeamsOn)(kernel, items); });
}

}  // namespace mqgnn
#endif
