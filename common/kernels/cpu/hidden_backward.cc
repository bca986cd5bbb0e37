// ReLU and dropout zero most of the output, and no gradient flows through those places. So both
// backward products walk the bits of the forward pass's mask, and skip the zeros:
//
//   weight[o, :] = sum over the rows r that passed output o of  upstream[r, o] input[r, :]
//   input[r, :]  = sum over the outputs o that row r passed of  upstream[r, o] weight[o, :]
//
// The input gets one more column, of ones, whose gradient is that of the bias.
#include <algorithm>
#include <array>
#include <bit>

#include "common/base/parallel.h"
#include "common/kernels/cpu/prefetch_list.h"
#include "common/kernels/hidden_layer.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/hidden_backward.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/kernels/cpu/row_sums_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

// A panel has one row for each bit of a mask. It fits the first-level cache, and one of its rows
// fits the registers.
constexpr int64_t kMaskBits = 64;
constexpr int kMostVectors = std::min<int>(HWY_REGISTERS - 3, 112 / kLanes);
// Rows whose upstream gradient is kept while all panels go by.
constexpr int64_t kTileRows = 4 * kMaskBits;
// Rows are summed in chunks that depend on their number alone, and the chunks are added in order.
constexpr int64_t kLeastChunkRows = 8 * kTileRows;
constexpr int64_t kMostChunks = 32;
constexpr int64_t kMostChunkBytes = int64_t{64} << 20;  // Together.

using Masks = std::array<uint64_t, kMaskBits>;

// Swaps the off-diagonal halves, then the quarters within each, and so on.
void TransposeBits(Masks& masks) {
  uint64_t low = 0xFFFFFFFF;
  HWY_UNROLL(6)
  for (int half = 32; half > 0; half /= 2) {
    for (int first = 0; first < kMaskBits; first += 2 * half) {
      for (int i = first; i < first + half; ++i) {
        const uint64_t differing = ((masks[i] >> half) ^ masks[i + half]) & low;
        masks[i] ^= differing << half;
        masks[i + half] ^= differing;
      }
    }
    low ^= low << (half / 2);
  }
}

// For each i below `count`: row i of `sums` += factor(i, j) panel[j, :] for the bits j of mask i.
// The rows of `sums` and `panel` are whole vectors long.
struct MaskedProduct {
  int64_t count;
  const uint64_t* masks;
  int64_t mask_stride;
  const float* factors;
  int64_t stride_i;
  int64_t stride_j;
  const float* panel;
  float* sums;
  bool add;  // Else the sums start at zero.
};

template <int kVectors>
HWY_NOINLINE void MultiplyMasked(const MaskedProduct product, PrefetchList::Cursor lines) {
  const Tag tag;
  constexpr int64_t kWidth = kVectors * kLanes;
  for (int64_t i = 0; i < product.count; ++i) {
    lines.Request();
    lines.Request();
    float* out = product.sums + i * kWidth;
    const float* factors = product.factors + i * product.stride_i;
    Vector sums[kVectors];
    HWY_UNROLL(32)
    for (int v = 0; v < kVectors; ++v) {
      sums[v] = product.add ? hn::Load(tag, out + v * kLanes) : hn::Zero(tag);
    }
    for (uint64_t mask = product.masks[i * product.mask_stride]; mask != 0; mask &= mask - 1) {
      const auto j = static_cast<int64_t>(hwy::Num0BitsBelowLS1Bit_Nonzero64(mask));
      const Vector factor = hn::Set(tag, factors[j * product.stride_j]);
      const float* row = product.panel + j * kWidth;
      HWY_UNROLL(32)
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = hn::MulAdd(factor, hn::Load(tag, row + v * kLanes), sums[v]);
      }
    }
    HWY_UNROLL(32)
    for (int v = 0; v < kVectors; ++v) hn::Store(sums[v], tag, out + v * kLanes);
  }
  lines.RequestRest();
}

template <int kVectors = kMostVectors>
void Multiply(int64_t width, const MaskedProduct& product, PrefetchList::Cursor lines = {}) {
  if constexpr (kVectors > 1) {
    if (width < kVectors * kLanes) {
      Multiply<kVectors - 1>(width, product, lines);
      return;
    }
  }
  MultiplyMasked<kVectors>(product, lines);
}

void CopyValues(const float* from, int64_t count, float* to) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes)
    hn::StoreU(hn::LoadU(Tag(), from + at), Tag(), to + at);
  for (; at < count; ++at) to[at] = from[at];
}

// What all threads share. A matrix *in panels* holds all rows of its first panel's columns, then
// those of the second, and so on.
struct Problem {
  const HiddenLayer& layer;
  MatrixView<const float> input;
  const uint64_t* passes;
  SummedRows upstream;
  float* input_gradient;

  int64_t vectors = CeilDiv(layer.inputs() + 1, kLanes);
  int64_t panels = CeilDiv(vectors, kMostVectors);
  int64_t size = layer.outputs() * vectors * kLanes;          // Of the weights, in panels.
  Array<float> weight{input_gradient != nullptr ? size : 0};  // In panels, with dropout's scale.

  Range Columns(int64_t panel) const {
    const Range share = EvenShare(vectors, panels, panel);
    return {share.begin * kLanes, share.end * kLanes};
  }
  // How many of them the input has.
  int64_t RealColumns(Range columns) const {
    return std::min(columns.end, layer.inputs()) - columns.begin;
  }
  int64_t Place(Range columns, int64_t output) const {
    return columns.begin * layer.outputs() + output * columns.size();
  }
};

// One thread's work on some panels of one chunk.
class ChunkWalk {
 public:
  ChunkWalk(const Problem& problem, float* sums)
      : problem_(problem),
        words_(problem.layer.mask_words()),
        stride_(words_ * kMaskBits + 16),  // An odd number of lines, to use all sets of the cache.
        sums_(sums),
        upstream_(kTileRows * stride_),
        by_output_(kTileRows * words_),
        panel_(kMaskBits * kMostVectors * kLanes) {}

  void Run(Range rows, Range panels) {
    for (int64_t begin = rows.begin; begin < rows.end; begin += kTileRows) {
      tile_ = {begin, std::min(rows.end, begin + kTileRows)};
      LoadTile();
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const Range columns = problem_.Columns(panel);
        for (int64_t first = tile_.begin; first < tile_.end; first += kMaskBits) {
          Pack(first, columns);
          if (first + kMaskBits < tile_.end) {
            Request(first + kMaskBits, columns);
          } else if (panel + 1 < panels.end) {
            Request(tile_.begin, problem_.Columns(panel + 1));
          } else {
            Request(tile_.end, problem_.Columns(panels.begin));
          }
          AddWeightGradient(first, columns, first > rows.begin);
        }
      }
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        if (problem_.input_gradient != nullptr) WriteInputGradient(problem_.Columns(panel));
      }
    }
  }

 private:
  int64_t outputs() const { return problem_.layer.outputs(); }
  uint64_t* MasksAt(int64_t first) { return &by_output_[(first - tile_.begin) * words_]; }

  void LoadTile() {
    const auto& [matrix, rows] = problem_.upstream;
    if (matrix != nullptr) {
      SumRows(*matrix, rows, tile_, Output::kOverwrite, upstream_.data(), stride_);
    } else {
      for (int64_t i = 0; i < tile_.size(); ++i) {
        CopyValues(rows.row(tile_.begin + i), outputs(), &upstream_[i * stride_]);
      }
    }
    for (int64_t first = tile_.begin; first < tile_.end; first += kMaskBits) {
      for (int64_t word = 0; word < words_; ++word) {
        Masks masks{};
        for (int64_t row = first; row < std::min(tile_.end, first + kMaskBits); ++row) {
          masks[row - first] = problem_.passes[row * words_ + word];
        }
        TransposeBits(masks);
        std::ranges::copy(masks, MasksAt(first) + word * kMaskBits);
      }
    }
  }

  void Pack(int64_t first, Range columns) {
    const int64_t real = problem_.RealColumns(columns);
    float* to = panel_.data();
    for (int64_t row = first; row < std::min(tile_.end, first + kMaskBits); ++row) {
      if (real < columns.size()) {
        hn::Store(hn::Zero(Tag()), Tag(), to + columns.size() - kLanes);
        to[real] = 1;
      }
      CopyValues(problem_.input.row(row) + columns.begin, real, to);
      to += columns.size();
    }
  }

  void Request(int64_t first, Range columns) {
    const int64_t end = std::min(problem_.input.rows, first + kMaskBits);
    for (int64_t row = first; row < end && list_.has_room(); ++row) {
      list_.Add(problem_.input.row(row) + columns.begin, problem_.RealColumns(columns));
    }
  }

  void AddWeightGradient(int64_t first, Range columns, bool add) {
    Multiply(columns.size(),
             {.count = outputs(),
              .masks = MasksAt(first),
              .mask_stride = 1,
              .factors = &upstream_[(first - tile_.begin) * stride_],
              .stride_i = 1,
              .stride_j = stride_,
              .panel = panel_.data(),
              .sums = sums_ + problem_.Place(columns, 0),
              .add = add},
             list_.Take());
  }

  void WriteInputGradient(Range columns) {
    if (products_.empty()) products_ = Array<float>(kTileRows * kMostVectors * kLanes);
    for (int64_t word = 0; word < words_; ++word) {
      Multiply(columns.size(),
               {.count = tile_.size(),
                .masks = problem_.passes + tile_.begin * words_ + word,
                .mask_stride = words_,
                .factors = &upstream_[word * kMaskBits],
                .stride_i = stride_,
                .stride_j = 1,
                .panel = &problem_.weight[problem_.Place(columns, word * kMaskBits)],
                .sums = products_.data(),
                .add = word > 0});
    }
    for (int64_t i = 0; i < tile_.size(); ++i) {
      float* row = problem_.input_gradient + (tile_.begin + i) * problem_.layer.inputs();
      CopyValues(&products_[i * columns.size()], problem_.RealColumns(columns),
                 row + columns.begin);
    }
  }

  const Problem& problem_;
  int64_t words_;
  int64_t stride_;
  float* sums_;  // The chunk's share of the weight gradient, in panels.
  Range tile_;
  Array<float> upstream_;
  Array<uint64_t> by_output_;  // For each kMaskBits rows and each output: which of them passed.
  Array<float> panel_;
  Array<float> products_;
  PrefetchList list_;
};

// Calls `body(output, columns)` for every row of every panel of the weights.
template <class Body>
void ForEachWeightRow(const Problem& problem, Body body) {
  ParallelFor(problem.layer.outputs(), CeilDiv(4096, problem.vectors), [&](Range outputs) {
    for (int64_t panel = 0; panel < problem.panels; ++panel) {
      const Range columns = problem.Columns(panel);
      for (int64_t output = outputs.begin; output < outputs.end; ++output) body(output, columns);
    }
  });
}

void Backward(const HiddenLayer& layer, MatrixView<const float> input, const uint64_t* passes,
              SummedRows upstream, const HiddenGradients& gradients) {
  Problem problem{layer, input, passes, upstream, gradients.input};
  const float scale = layer.dropout.scale();
  if (gradients.input != nullptr) {
    ForEachWeightRow(problem, [&](int64_t output, Range columns) HWY_ATTR {
      const float* from = layer.weight.row(output) + columns.begin;
      float* to = &problem.weight[problem.Place(columns, output)];
      const int64_t real = problem.RealColumns(columns);
      for (int64_t c = 0; c < real; ++c) to[c] = scale * from[c];
      std::fill(to + real, to + columns.size(), 0.0F);
    });
  }

  const int64_t most_chunks =
      std::clamp<int64_t>(kMostChunkBytes / 4 / problem.size, 1, kMostChunks);
  const int64_t chunks = std::min(most_chunks, CeilDiv(input.rows, kLeastChunkRows));
  // Threads that find no chunk of their own divide the panels, which changes no bit.
  const int64_t groups =
      std::min(problem.panels, CeilDiv(2 * ParallelThreads() - 1, std::max<int64_t>(chunks, 1)));
  Array<float> sums(chunks * problem.size);
  ParallelFor(chunks * groups, 1, [&](Range task) {
    const int64_t chunk = task.begin / groups;
    ChunkWalk(problem, &sums[chunk * problem.size])
        .Run(EvenShare(input.rows, chunks, chunk),
             EvenShare(problem.panels, groups, task.begin % groups));
  });

  ForEachWeightRow(problem, [&](int64_t output, Range columns) HWY_ATTR {
    std::array<float, kMostVectors * kLanes> total{};
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const float* row = &sums[chunk * problem.size + problem.Place(columns, output)];
      for (int64_t c = 0; c < columns.size(); ++c) total[c] += row[c];
    }
    const int64_t real = problem.RealColumns(columns);
    float* to = gradients.weight + output * layer.inputs() + columns.begin;
    for (int64_t c = 0; c < real; ++c) to[c] = scale * total[c];
    if (real < columns.size()) gradients.bias[output] = scale * total[real];
  });
}

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(Backward);

void HiddenBackward(const HiddenLayer& layer, MatrixView<const float> input, const uint64_t* passes,
                    SummedRows upstream, const HiddenGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(Backward)(layer, input, passes, upstream, gradients);
}

}  // namespace mqgnn
#endif
