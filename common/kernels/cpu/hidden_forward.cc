// A thread takes a tile of rows at a time. While it multiplies one tile, it requests the next one's
// source rows from memory and sums them, so that gathering costs little time of its own.
#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "common/base/parallel.h"
#include "common/kernels/cpu/prefetch_list.h"
#include "common/kernels/hidden_layer.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/hidden_forward.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/kernels/cpu/row_sums_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

// A block of the output stays in registers while it is summed.
constexpr int64_t kBlockRows = 6;
constexpr int64_t kBlockVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int64_t kBlockColumns = kBlockVectors * kLanes;
constexpr int64_t kBlockSize = kBlockRows * kBlockColumns;
constexpr int64_t kTileRows = 16 * kBlockRows;
// The most terms summed in one go: that much of a panel stays in the nearest caches.
constexpr int64_t kMostDepth = 320;

// The product runs over 32-bit *terms*: floats, or pairs of bfloat16.
template <bool kPairs>
HWY_INLINE Vector AddProducts(Vector left, Vector right, Vector sum) {
  if constexpr (kPairs) {
    const hn::Repartition<hwy::bfloat16_t, Tag> halves;
    const auto a = hn::BitCast(halves, left);
    const auto b = hn::BitCast(halves, right);
#if HWY_NATIVE_DOT_BF16 && HWY_ARCH_X86
    Vector untouched = hn::Zero(Tag());
    return hn::ReorderWidenMulAccumulate(Tag(), a, b, sum, untouched);
#else
    return hn::Add(sum, hn::WidenMulPairwiseAdd(Tag(), a, b));
#endif
  } else {
    return hn::MulAdd(left, right, sum);
  }
}

void PairUp(const float* values, int64_t count, float* terms) {
  const auto bits = [](float value) { return static_cast<uint32_t>(ToBfloat16(value)); };
  for (int64_t i = 0; i < count / 2; ++i) {
    terms[i] = std::bit_cast<float>(bits(values[2 * i]) | bits(values[2 * i + 1]) << 16);
  }
  if (count % 2 == 1) terms[count / 2] = std::bit_cast<float>(bits(values[count - 1]));
}

// The weights in the order of their use: one panel of terms x kBlockColumns after another.
struct Panels {
  explicit Panels(const HiddenLayer& layer)
      : pairs(layer.precision == Precision::kBfloat16),
        terms(CeilDiv(layer.inputs(), pairs ? 2 : 1)),
        count(CeilDiv(layer.outputs(), kBlockColumns)),
        values(count * terms * kBlockColumns),
        bias(count * kBlockColumns, 0) {
    std::copy_n(layer.bias, layer.outputs(), bias.data());
    ParallelFor(count, CeilDiv(1024, terms), [&](Range panels) {
      Array<float> made(terms);
      for (int64_t o = panels.begin * kBlockColumns; o < panels.end * kBlockColumns; ++o) {
        const float* row = made.data();
        if (o >= layer.outputs()) {
          std::ranges::fill(made, 0.0F);
        } else if (pairs) {
          PairUp(layer.weight.row(o), layer.inputs(), made.data());
        } else {
          row = layer.weight.row(o);
        }
        float* column = &values[o / kBlockColumns * terms * kBlockColumns + o % kBlockColumns];
        for (int64_t k = 0; k < terms; ++k) column[k * kBlockColumns] = row[k];
      }
    });
  }

  const float* At(int64_t panel, int64_t term) const {
    return &values[(panel * terms + term) * kBlockColumns];
  }

  bool pairs;
  int64_t terms;
  int64_t count;
  Array<float> values;
  Array<float> bias;
};

// block = start + left x panel, over `depth` terms. `start` is a bias if given, and else the block.
// Where `left` has too few rows, its last is repeated.
template <bool kPairs>
HWY_NOINLINE void MultiplyBlock(MatrixView<const float> left, const float* panel, int64_t depth,
                                const float* bias, float* block, PrefetchList::Cursor lines) {
  const Tag tag;
  const float* rows[kBlockRows];
  Vector sums[kBlockRows][kBlockVectors];
  for (int64_t i = 0; i < kBlockRows; ++i) {
    rows[i] = left.row(std::min(i, left.rows - 1));
    const float* start = bias != nullptr ? bias : block + i * kBlockColumns;
    for (int64_t v = 0; v < kBlockVectors; ++v) sums[i][v] = hn::Load(tag, start + v * kLanes);
  }
  constexpr int64_t kTermsPerRequest = kBlockColumns >= 64 ? 2 : 4;
  HWY_UNROLL(1)  // Unrolled, it makes the compiler spill the sums.
  for (int64_t k = 0; k < depth; ++k, panel += kBlockColumns) {
    if (k % kTermsPerRequest == 0) lines.Request();
    Vector right[kBlockVectors];
    for (int64_t v = 0; v < kBlockVectors; ++v) right[v] = hn::Load(tag, panel + v * kLanes);
    for (int64_t i = 0; i < kBlockRows; ++i) {
      const Vector value = hn::Set(tag, rows[i][k]);
      for (int64_t v = 0; v < kBlockVectors; ++v) {
        sums[i][v] = AddProducts<kPairs>(value, right[v], sums[i][v]);
      }
    }
  }
  lines.RequestRest();
  for (int64_t i = 0; i < kBlockRows; ++i) {
    for (int64_t v = 0; v < kBlockVectors; ++v) {
      hn::Store(sums[i][v], tag, block + i * kBlockColumns + v * kLanes);
    }
  }
}

// 31 random bits for each column from `first` on: two multiply-xorshift rounds, with one half of
// the row's key going into each. Every vector unit multiplies 32-bit lanes; few do 64.
HWY_INLINE auto ColumnBits(uint64_t row_key, int64_t first) {
  const hn::RebindToUnsigned<Tag> tag;
  auto x = hn::Iota(tag, static_cast<uint32_t>(row_key + first));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(tag, 0x7FEB352DU));
  x = hn::Xor(x, hn::Set(tag, static_cast<uint32_t>(row_key >> 32)));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(tag, 0x846CA68BU));
  return hn::BitCast(hn::RebindToSigned<Tag>(), hn::ShiftRight<1>(x));
}

// Works out rows of a sparse product a little at a time, each once its sources have been requested.
class Feeder {
 public:
  Feeder(SummedRows input, int64_t first_row, float* out)
      : matrix_(*input.matrix),
        input_(input.rows),
        out_(out),
        row_(first_row),
        end_(first_row),
        listed_(matrix_.offsets[first_row]) {}

  // Sums all that was planned, and plans to reach row `end` in `steps` more steps.
  void Plan(int64_t end, int64_t steps) {
    SumRows(matrix_, input_, {row_, end_}, Output::kOverwrite, out_ + row_ * input_.width,
            input_.width);
    row_ = std::exchange(end_, end);
    listed_ = matrix_.offsets[row_];
    per_step_ = ((matrix_.offsets[end_] - listed_) << kFractionBits) / std::max(steps - 1, 1L) + 1;
    due_ = listed_ << kFractionBits;
  }

  // Sums the rows whose sources were handed out before, and hands out more to request.
  HWY_NOINLINE PrefetchList::Cursor Step() {
    for (; row_ < end_ && matrix_.offsets[row_ + 1] <= listed_; ++row_) {
      SumRow(matrix_, input_, row_, false, out_ + row_ * input_.width, [](int64_t) {});
    }
    due_ += per_step_;
    const int64_t until = std::min(due_ >> kFractionBits, matrix_.offsets[end_]);
    for (; listed_ < until && list_.has_room(); ++listed_) {
      if (listed_ % kPagesAtOnce == 0) FindPages(listed_ + kPagesAtOnce);
      list_.Add(input_.row(Index(matrix_.entries[listed_].column)), input_.width);
    }
    return list_.Take();
  }

 private:
  static constexpr int kFractionBits = 16;
  static constexpr int64_t kPagesAtOnce = 32;

  // A request for a page that the processor has to look up holds up all that follows it. So the
  // pages of many sources are looked up together, where their waits overlap.
  void FindPages(int64_t first) const {
    for (int64_t e = first; e < std::min(first + kPagesAtOnce, matrix_.entries.size()); ++e) {
      const float* row = input_.row(Index(matrix_.entries[e].column));
      __builtin_prefetch(row, 0, 2);
      __builtin_prefetch(row + input_.width - 1, 0, 2);
    }
  }

  const SparseMatrix& matrix_;
  RowsView input_;
  float* out_;
  int64_t row_;
  int64_t end_;
  int64_t listed_;  // The first entry whose source has not been handed out.
  int64_t due_ = 0;
  int64_t per_step_ = 0;
  PrefetchList list_;
};

// One thread's work on consecutive tiles.
class TileWalk {
 public:
  TileWalk(const HiddenLayer& layer, const Panels& panels, HiddenActivations& out)
      : layer_(layer),
        panels_(panels),
        out_(out),
        slices_(CeilDiv(panels.terms, kMostDepth)),
        blocks_(slices_ == 1 ? kBlockSize : kTileRows * panels.count * kBlockColumns),
        paired_(panels.pairs ? kTileRows * panels.terms : 0) {}

  void Run(SummedRows input, Range rows) {
    const int64_t width = layer_.inputs();
    const int64_t parts = width / input.rows.width;
    const auto tile_end = [&](int64_t begin) { return std::min(rows.end, begin + kTileRows); };
    if (input.matrix != nullptr) {
      feeder_.emplace(input, rows.begin * parts, out_.input.data());
      feeder_->Plan(tile_end(rows.begin) * parts, 0);
    }
    for (int64_t begin = rows.begin; begin < rows.end; begin += kTileRows) {
      const int64_t end = tile_end(begin);
      if (feeder_) {
        feeder_->Plan(tile_end(end) * parts, slices_ * panels_.count * kTileRows / kBlockRows);
      }
      const float* all = feeder_ ? out_.input.data() : input.rows.data;
      MultiplyTile({all + begin * width, end - begin, width}, begin);
    }
  }

 private:
  void MultiplyTile(MatrixView<const float> tile, int64_t first_row) {
    for (int64_t i = 0; i < tile.rows; ++i) {
      const Dropout& dropout = layer_.dropout;
      keys_[i] = dropout.rate > 0 ? dropout.key.Bits(Index(dropout.ordinals[first_row + i])) : 0;
      if (panels_.pairs) PairUp(tile.row(i), tile.columns, &paired_[i * panels_.terms]);
    }
    if (panels_.pairs) tile = {paired_.data(), tile.rows, panels_.terms};
    const auto multiply = panels_.pairs ? MultiplyBlock<true> : MultiplyBlock<false>;
    for (int64_t slice = 0; slice < slices_; ++slice) {
      const Range terms = EvenShare(panels_.terms, slices_, slice);
      const bool last = slice + 1 == slices_;
      float* block = blocks_.data();
      for (int64_t panel = 0; panel < panels_.count; ++panel) {
        const int64_t column = panel * kBlockColumns;
        for (int64_t i = 0; i < tile.rows; i += kBlockRows) {
          const Range rows{first_row + i, first_row + std::min(tile.rows, i + kBlockRows)};
          if (last) RequestOutput(rows, column);
          multiply({tile.row(i) + terms.begin, rows.size(), tile.columns},
                   panels_.At(panel, terms.begin), terms.size(),
                   slice == 0 ? &panels_.bias[column] : nullptr, block,
                   feeder_ ? feeder_->Step() : PrefetchList::Cursor());
          if (last) Activate(block, &keys_[i], rows, column);
          if (slices_ > 1) block += kBlockSize;
        }
      }
    }
  }

  void RequestOutput(Range rows, int64_t column) const {
    const int64_t end = std::min(layer_.outputs(), column + kBlockColumns);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t at = column; at < end; at += 16) {
        __builtin_prefetch(&out_.output[row * layer_.outputs() + at], 1);
      }
    }
  }

  HWY_NOINLINE void Activate(const float* block, const uint64_t* keys, Range rows,
                             int64_t column) const {
    const Tag tag;
    const int64_t outputs = layer_.outputs();
    const int64_t words = layer_.mask_words();
    const int64_t count = std::min(kBlockColumns, outputs - column);
    const auto threshold =
        hn::Set(hn::RebindToSigned<Tag>(), static_cast<int32_t>(layer_.dropout.rate * 0x1p31));
    const Vector scale = hn::Set(tag, layer_.dropout.scale());
    float* out = &out_.output[rows.begin * outputs + column];
    uint64_t* word = &out_.passes[rows.begin * words + column / 64];
    for (int64_t i = 0; i < rows.size(); ++i, out += outputs, word += words) {
      uint64_t zeroed = 0;
      for (int64_t at = 0; at < kBlockColumns && at < count; at += kLanes) {
        const Vector sum = hn::Load(tag, block + i * kBlockColumns + at);
        const auto dropped = hn::Lt(ColumnBits(keys[i], column + at), threshold);
        const auto zero = hn::Or(hn::RebindMask(tag, dropped), hn::Le(sum, hn::Zero(tag)));
        StoreUpTo(hn::IfThenZeroElse(zero, hn::Mul(sum, scale)), out + at, count - at);
        zeroed |= hn::BitsFromMask(tag, zero) << at;
      }
      const uint64_t passed = ~zeroed & ~uint64_t{0} >> (64 - count);
      *word = column % 64 == 0 ? passed : *word | passed << column % 64;
    }
  }

  const HiddenLayer& layer_;
  const Panels& panels_;
  HiddenActivations& out_;
  int64_t slices_;       // Of the terms.
  Array<float> blocks_;  // Sums that wait for the next slice.
  Array<float> paired_;
  std::array<uint64_t, kTileRows> keys_{};
  std::optional<Feeder> feeder_;
};

void Forward(const HiddenLayer& layer, SummedRows input, int64_t rows, HiddenActivations& out) {
  const Panels panels(layer);
  // Long pieces, because nothing hides the gathering of a piece's first tile.
  const int64_t tiles = std::clamp<int64_t>(rows / kTileRows / (4L * ParallelThreads()), 1, 16);
  ParallelFor(rows, tiles * kTileRows,
              [&](Range piece) { TileWalk(layer, panels, out).Run(input, piece); });
}

bool MultipliesPairs() { return HWY_NATIVE_DOT_BF16 != 0; }

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(Forward);
HWY_EXPORT(MultipliesPairs);

HiddenActivations HiddenForward(const HiddenLayer& layer, SummedRows input, int64_t rows) {
  HiddenActivations out{.output = Array<float>(rows * layer.outputs()),
                        .input = Array<float>(input.matrix != nullptr ? rows * layer.inputs() : 0),
                        .passes = Array<uint64_t>(rows * layer.mask_words())};
  HWY_DYNAMIC_DISPATCH(Forward)(layer, input, rows, out);
  return out;
}

bool HasBfloat16Products() { return HWY_DYNAMIC_DISPATCH(MultipliesPairs)(); }

}  // namespace mqgnn
#endif
