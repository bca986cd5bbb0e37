#include "common/kernels/softmax.h"

#include <cmath>

#include "common/base/ids.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/softmax.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After the two above.
#include <hwy/contrib/math/math-inl.h>

#include "common/kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

// The largest logits are counted apart, or they would round away all that is far below them.
void WorkOutSoftmax(std::span<const float> logits, float* powers, Softmax& out) {
  const Tag tag;
  const Vector none = hn::Set(tag, -INFINITY);
  const auto load = [&](int64_t at) HWY_ATTR {
    return hn::LoadNOr(none, tag, &logits[at], logits.size() - at);
  };
  Vector top = none;
  for (int64_t at = 0; at < std::ssize(logits); at += kLanes) top = hn::Max(top, load(at));
  const float largest = hn::ReduceMax(tag, top);
  Vector others = hn::Zero(tag);
  size_t equals = 0;
  for (int64_t at = CeilDiv(std::ssize(logits), kLanes) * kLanes; (at -= kLanes) >= 0;) {
    const Vector below = hn::Sub(load(at), hn::Set(tag, largest));
    const Vector power =
        hn::IfThenElse(hn::IsNaN(below), below, hn::Exp(tag, hn::Max(below, hn::Set(tag, -200))));
    const auto best = hn::Eq(below, hn::Zero(tag));
    const int64_t first = hn::FindFirstTrue(tag, best);
    out.best = first < 0 ? out.best : at + first;
    equals += hn::CountTrue(tag, best);
    others = hn::Add(others, hn::IfThenZeroElse(best, power));
    if (powers != nullptr) StoreUpTo(power, powers + at, std::ssize(logits) - at);
  }
  out.total = static_cast<double>(equals) + hn::ReduceSum(tag, others);
  out.log_total = largest + std::log(out.total);
}

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(WorkOutSoftmax);

Softmax::Softmax(std::span<const float> logits, float* powers) {
  HWY_DYNAMIC_DISPATCH(WorkOutSoftmax)(logits, powers, *this);
}

}  // namespace mqgnn
#endif
