#include "common/kernels/activation.h"

#include <algorithm>

#include "common/base/array.h"
#include "common/base/parallel.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/activation.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls `body(tag, column)` with whole vectors, then with single lanes for what remains.
template <class Body>
HWY_INLINE void ForEachVector(int64_t columns, Body body) {
  const hn::ScalableTag<float> whole;
  const auto lanes = static_cast<int64_t>(hn::Lanes(whole));
  int64_t column = 0;
  for (; column + lanes <= columns; column += lanes) body(whole, column);
  for (; column < columns; ++column) body(hn::CappedTag<float, 1>(), column);
}

// 31 random bits for each column from `first` on: two multiply-xorshift rounds, with one half of
// the row's key going into each. Every vector unit multiplies 32-bit lanes; few do 64.
template <class Tag>
HWY_INLINE auto ColumnBits(Tag tag, uint64_t row_key, int64_t first) {
  auto x = hn::Iota(tag, static_cast<uint32_t>(row_key + first));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(tag, 0x7FEB352DU));
  x = hn::Xor(x, hn::Set(tag, static_cast<uint32_t>(row_key >> 32)));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(tag, 0x846CA68BU));
  return hn::BitCast(hn::RebindToSigned<Tag>(), hn::ShiftRight<1>(x));
}

void ActivateRows(MatrixView<float> values, const float* bias, const Dropout& dropout, Range rows) {
  const auto threshold = static_cast<int32_t>(dropout.rate * 0x1p31);
  const float scale = dropout.scale();
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    float* row = values.row(i);
    const uint64_t row_key = threshold > 0 ? dropout.key.Bits(Index(dropout.ordinals[i])) : 0;
    ForEachVector(values.columns, [&](auto tag, int64_t column) HWY_ATTR {
      using Tag = decltype(tag);
      const auto sum = hn::Add(hn::LoadU(tag, row + column), hn::LoadU(tag, bias + column));
      const auto bits = ColumnBits(hn::RebindToUnsigned<Tag>(), row_key, column);
      const auto dropped = hn::Lt(bits, hn::Set(hn::RebindToSigned<Tag>(), threshold));
      const auto zero = hn::Or(hn::RebindMask(tag, dropped), hn::Le(sum, hn::Zero(tag)));
      hn::StoreU(hn::IfThenZeroElse(zero, hn::Mul(sum, hn::Set(tag, scale))), tag, row + column);
    });
  }
}

void BackwardRows(const float* upstream, const float* output, float scale,
                  MatrixView<float> gradient, Range rows, float* sums) {
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    float* row = gradient.row(i);
    const float* forward = output + i * gradient.columns;
    const float* above = upstream + i * gradient.columns;
    ForEachVector(gradient.columns, [&](auto tag, int64_t column) HWY_ATTR {
      const auto passes = hn::Gt(hn::LoadU(tag, forward + column), hn::Zero(tag));
      const auto value =
          hn::IfThenElseZero(passes, hn::Mul(hn::LoadU(tag, above + column), hn::Set(tag, scale)));
      hn::StoreU(value, tag, row + column);
      hn::StoreU(hn::Add(value, hn::LoadU(tag, sums + column)), tag, sums + column);
    });
  }
}

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {
namespace {

constexpr int64_t kRowsPerPiece = 512;

HWY_EXPORT(ActivateRows);
HWY_EXPORT(BackwardRows);

}  // namespace

void Activate(MatrixView<float> values, const float* bias, const Dropout& dropout) {
  ParallelFor(values.rows, kRowsPerPiece,
              [&](Range rows) { HWY_DYNAMIC_DISPATCH(ActivateRows)(values, bias, dropout, rows); });
}

void ActivateBackward(const float* upstream, const float* output, float scale,
                      MatrixView<float> gradient, float* bias_gradient) {
  // One partial sum per piece, added in order: the same bits for any number of threads.
  const int64_t width = gradient.columns;
  const int64_t pieces = CeilDiv(gradient.rows, kRowsPerPiece);
  Array<float> sums(pieces * width, 0);
  ParallelFor(gradient.rows, kRowsPerPiece, [&](Range rows) {
    float* piece_sums = sums.data() + rows.begin / kRowsPerPiece * width;
    HWY_DYNAMIC_DISPATCH(BackwardRows)(upstream, output, scale, gradient, rows, piece_sums);
  });
  std::fill_n(bias_gradient, width, 0.0F);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    for (int64_t c = 0; c < width; ++c) bias_gradient[c] += sums[piece * width + c];
  }
}

}  // namespace mqgnn
#endif
