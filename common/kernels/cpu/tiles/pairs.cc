#include "common/kernels/cpu/tiles/pairs.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/tiles/pairs.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

// The values of both in turn.
HWY_INLINE Vector Round(Vector first, Vector second) {
  const hn::Repartition<hwy::bfloat16_t, Tag> halves;
  return hn::BitCast(Tag(), hn::OrderedDemote2To(halves, first, second));
}

void PairTileColumns(Tile to, Tile from) {
  const Tag tag;
  for (int64_t i = 0; i < from.rows; ++i) {
    for (int64_t at = 0; at < from.columns; at += 2 * kLanes) {
      const int64_t left = from.columns - at;
      const Vector first = LoadUpTo(from.row(i) + at, left);
      const Vector second =
          left > kLanes ? LoadUpTo(from.row(i) + at + kLanes, left - kLanes) : hn::Zero(tag);
      hn::StoreU(Round(first, second), tag, to.row(i) + at / 2);
    }
  }
}

void PairTileRows(Tile to, Tile from) {
  const Tag tag;
  for (int64_t i = 0; i < from.rows; i += 2) {
    for (int64_t at = 0; at < from.columns; at += kLanes) {
      const Vector first = hn::LoadU(tag, from.row(i) + at);
      const Vector second =
          i + 1 < from.rows ? hn::LoadU(tag, from.row(i + 1) + at) : hn::Zero(tag);
      hn::StoreU(Round(hn::InterleaveWholeLower(tag, first, second),
                       hn::InterleaveWholeUpper(tag, first, second)),
                 tag, to.row(i / 2) + at);
    }
  }
}

void UnpairTileRows(Tile to, Tile from) {
  const hn::RebindToUnsigned<Tag> tag;
  for (int64_t i = 0; i < to.rows; ++i) {
    for (int64_t at = 0; at < to.columns; at += kLanes) {
      const auto pairs = hn::BitCast(tag, hn::LoadU(Tag(), from.row(i / 2) + at));
      const auto half =
          i % 2 == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, hn::Set(tag, 0xFFFF0000));
      hn::StoreU(hn::BitCast(Tag(), half), Tag(), to.row(i) + at);
    }
  }
}

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(PairTileColumns);
HWY_EXPORT(PairTileRows);
HWY_EXPORT(UnpairTileRows);

void PairColumns(Tile to, Tile from) { HWY_DYNAMIC_DISPATCH(PairTileColumns)(to, from); }
void PairRows(Tile to, Tile from) { HWY_DYNAMIC_DISPATCH(PairTileRows)(to, from); }
void UnpairRows(Tile to, Tile from) { HWY_DYNAMIC_DISPATCH(UnpairTileRows)(to, from); }

}  // namespace mqgnn
#endif
