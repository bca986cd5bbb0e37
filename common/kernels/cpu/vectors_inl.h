// What the vectorised kernels share. Like the files that include it, it is compiled once per
// instruction set, so its guard flips with Highway's.
#if defined(MQGNN_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MQGNN_VECTORS_INL_H
#undef MQGNN_VECTORS_INL_H
#else
#define MQGNN_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

inline constexpr int64_t kLanes = hn::MaxLanes(Tag());

// Stores the first `count` lanes, or all if there are fewer. A masked store is slow on AVX2.
HWY_INLINE void StoreUpTo(Vector values, float* to, int64_t count) {
  if (count >= kLanes) {
    hn::StoreU(values, Tag(), to);
  } else {
    hn::StoreN(values, Tag(), to, count);
  }
}

HWY_INLINE Vector LoadUpTo(const float* from, int64_t count) {
  return count >= kLanes ? hn::LoadU(Tag(), from) : hn::LoadN(Tag(), from, count);
}

}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
