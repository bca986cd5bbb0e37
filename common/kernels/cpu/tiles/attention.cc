#include "common/kernels/cpu/tiles/attention.h"

#include "common/kernels/attention.h"

// Highway compiles this file once per instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/kernels/cpu/tiles/attention.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After the two above.
#include <hwy/contrib/math/math-inl.h>

#include "common/kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace mqgnn::HWY_NAMESPACE {
namespace {

using Four = hn::CappedTag<float, kHeadsAtOnce>;
constexpr Four kFour{};

// One destination's edges under one quartet. A head that is missing repeats the last.
struct Edges {
  const TileAttention& all;
  int64_t row;  // Of the tile.
  int64_t quartet;

  int64_t first = all.edges->offsets[all.rows.begin + row];
  int64_t count = all.edges->offsets[all.rows.begin + row + 1] - first;
  int64_t place = (first - all.edges->offsets[all.rows.begin]) * all.quartets() + quartet * count;
  int64_t heads = std::min(kHeadsAtOnce, all.heads - quartet * kHeadsAtOnce);

  float weight(int64_t e) const { return all.edges->entries[first + e].weight; }
  const float* source(int64_t e) const {
    return all.sources.row(Index(all.edges->entries[first + e].column));
  }
  float* PieceOf(const Tile& tile, int64_t head) const {
    return tile.row(row) + (quartet * kHeadsAtOnce + head) * all.sources.width;
  }
};

template <class Body>
HWY_INLINE void ForEachRow(const TileAttention& attention, Body body) {
  for (int64_t row = 0; row < attention.rows.size(); ++row) {
    for (int64_t quartet = 0; quartet < attention.quartets(); ++quartet)
      body(Edges{attention, row, quartet});
  }
}

// The products of each source with the quartet's pieces of `vectors`. They are taken as many at a
// time as a vector has lanes, and halving their number again and again leaves one in each lane.
HWY_INLINE void MultiplySources(const Edges& edges, const Tile& vectors, float* out) {
  constexpr int64_t kEdges = std::max<int64_t>(kLanes / kHeadsAtOnce, 1);
  constexpr int64_t kSums = kEdges * kHeadsAtOnce;
  const Tag tag;
  const int64_t width = edges.all.sources.width;
  const float* pieces[kHeadsAtOnce];
  for (int64_t h = 0; h < kHeadsAtOnce; ++h)
    pieces[h] = edges.PieceOf(vectors, std::min(h, edges.heads - 1));
  for (int64_t first = 0; first < edges.count; first += kEdges) {
    const float* sources[kEdges];
    for (int64_t e = 0; e < kEdges; ++e)
      sources[e] = edges.source(std::min(first + e, edges.count - 1));
    Vector sums[kSums];
    HWY_UNROLL(16)
    for (Vector& sum : sums) sum = hn::Zero(tag);
    const auto add = [&](int64_t at, int64_t lanes) HWY_ATTR {
      Vector piece[kHeadsAtOnce];
      HWY_UNROLL(4)
      for (int64_t h = 0; h < kHeadsAtOnce; ++h) piece[h] = LoadUpTo(pieces[h] + at, lanes);
      HWY_UNROLL(4)
      for (int64_t e = 0; e < kEdges; ++e) {
        const Vector source = LoadUpTo(sources[e] + at, lanes);
        HWY_UNROLL(4)
        for (int64_t h = 0; h < kHeadsAtOnce; ++h)
          sums[e * kHeadsAtOnce + h] = hn::MulAdd(source, piece[h], sums[e * kHeadsAtOnce + h]);
      }
    };
    int64_t at = 0;
    HWY_UNROLL(1)
    for (; at + kLanes <= width; at += kLanes) add(at, kLanes);
    if (at < width) add(at, width - at);
    HWY_UNROLL(4)
    for (int64_t left = kLanes / 2; left > 0; left /= 2) {
      HWY_UNROLL(8)
      for (int64_t i = 0; i < left; ++i) {
        sums[i] = hn::Add(hn::ConcatEven(tag, sums[2 * i + 1], sums[2 * i]),
                          hn::ConcatOdd(tag, sums[2 * i + 1], sums[2 * i]));
      }
    }
    StoreUpTo(sums[0], out + first * kHeadsAtOnce, (edges.count - first) * kHeadsAtOnce);
  }
}

// Up to four rows, each a weighted sum of the same terms. Row(t) gives a term, and Factor(t, i) its
// weight in row i.
template <class Row, class Factor>
struct Mixture {
  float* out;  // The rows lie one after another.
  int64_t rows;
  int64_t width;
  bool add;
  int64_t terms;
  Row row;
  Factor factor;
};

template <int kVectors, class Mixing>
HWY_INLINE void MixColumns(const Mixing& mix, int64_t first, int64_t count) {
  if constexpr (kVectors > 1) {
    if (count <= (kVectors - 1) * kLanes) return MixColumns<kVectors - 1>(mix, first, count);
  }
  const Tag tag;
  const int64_t tail = count - (kVectors - 1) * kLanes;
  Vector sums[kHeadsAtOnce][kVectors];
  HWY_UNROLL(16)
  for (int at = 0; at < kHeadsAtOnce * kVectors; ++at)
    sums[at / kVectors][at % kVectors] = hn::Zero(tag);
  HWY_UNROLL(1)
  for (int64_t t = 0; t < mix.terms; ++t) {
    const float* from = mix.row(t) + first;
    Vector term[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      term[v] = LoadUpTo(from + v * kLanes, v + 1 < kVectors ? kLanes : tail);
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kHeadsAtOnce; ++i) {
      const Vector factor = hn::Set(tag, mix.factor(t, i));
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(factor, term[v], sums[i][v]);
    }
  }
  HWY_UNROLL(4)
  for (int64_t i = 0; i < kHeadsAtOnce; ++i) {
    if (i >= mix.rows) break;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      float* to = mix.out + i * mix.width + first + v * kLanes;
      const int64_t lanes = v + 1 < kVectors ? kLanes : tail;
      StoreUpTo(mix.add ? hn::Add(sums[i][v], LoadUpTo(to, lanes)) : sums[i][v], to, lanes);
    }
  }
}

template <class Mixing>
HWY_INLINE void Mix(const Mixing& mix) {
  constexpr int kVectors = HWY_REGISTERS >= 32 ? 4 : 2;
  for (int64_t first = 0; first < mix.width; first += kVectors * kLanes)
    MixColumns<kVectors>(mix, first, std::min(mix.width - first, kVectors * kLanes));
}

// The quartet's pieces of `to` get the sources, weighted by four factors each.
HWY_NOINLINE HWY_FLATTEN void MixEdges(const Edges& edges, const float* factors, const Tile& to,
                                       bool add) {
  const SparseMatrix::Entry* entries = edges.all.edges->entries.data() + edges.first;
  const RowsView sources = edges.all.sources;
  Mix(Mixture{edges.PieceOf(to, 0), edges.heads, sources.width, add, edges.count,
              [=](int64_t e) { return sources.row(Index(entries[e].column)); },
              [=](int64_t e, int64_t head) { return factors[e * kHeadsAtOnce + head]; }});
}

// Leaves each score less the largest of its softmax.
HWY_FLATTEN void ScoreEdges(const Edges& edges) {
  const TileAttention& all = edges.all;
  float* scores = all.shares + edges.place * kHeadsAtOnce;
  MultiplySources(edges, all.vectors, scores);
  const bool leaky = all.offsets.data != nullptr;
  const auto offsets =
      leaky
          ? hn::LoadN(kFour, all.offsets.row(edges.row) + edges.quartet * kHeadsAtOnce, edges.heads)
          : hn::Zero(kFour);
  const auto slope = hn::Set(kFour, leaky ? kAttentionLeak : 1);
  auto top = hn::Set(kFour, hwy::LowestValue<float>());
  for (int64_t e = 0; e < edges.count; ++e) {
    float* at = scores + e * kHeadsAtOnce;
    auto score = hn::MulAdd(hn::LoadU(kFour, at), hn::Set(kFour, all.scale), offsets);
    const auto leaks = hn::Le(score, hn::Zero(kFour));
    all.leaks[edges.place + e] = static_cast<uint8_t>(hn::BitsFromMask(kFour, leaks));
    score = hn::IfThenElse(leaks, hn::Mul(score, slope), score);
    if (edges.weight(e) == 0) score = hn::Set(kFour, hwy::LowestValue<float>());
    hn::StoreU(score, kFour, at);
    top = hn::Max(top, score);
  }
  for (float* at = scores; at < scores + edges.count * kHeadsAtOnce; at += kHeadsAtOnce)
    hn::StoreU(hn::Sub(hn::LoadU(kFour, at), top), kFour, at);
}

void WeighTileEdges(const TileAttention& attention) {
  // Smaller shares would come out as subnormal numbers, which are slow.
  const Vector least = hn::Set(Tag(), -60);
  ForEachRow(attention, ScoreEdges);
  const int64_t count = attention.quartets() * attention.entries() * kHeadsAtOnce;
  for (int64_t at = 0; at < count; at += kLanes) {
    const Vector score = LoadUpTo(attention.shares + at, count - at);
    const Vector power =
        hn::IfThenZeroElse(hn::Lt(score, least), hn::Exp(Tag(), hn::Max(score, least)));
    StoreUpTo(hn::IfThenElse(hn::IsNaN(score), score, power), attention.shares + at, count - at);
  }
  ForEachRow(attention, [](const Edges& edges) HWY_ATTR {
    float* shares = edges.all.shares + edges.place * kHeadsAtOnce;
    auto total = hn::Zero(kFour);
    for (int64_t e = 0; e < edges.count; ++e)
      total = hn::MulAdd(hn::LoadU(kFour, shares + e * kHeadsAtOnce),
                         hn::Set(kFour, edges.weight(e)), total);
    const auto inverse =
        hn::IfThenZeroElse(hn::Eq(total, hn::Zero(kFour)), hn::Div(hn::Set(kFour, 1), total));
    for (int64_t e = 0; e < edges.count; ++e) {
      float* at = shares + e * kHeadsAtOnce;
      hn::StoreU(hn::Mul(hn::LoadU(kFour, at), hn::Mul(inverse, hn::Set(kFour, edges.weight(e)))),
                 kFour, at);
    }
  });
}

void MixTileSources(const TileAttention& attention, Tile out) {
  ForEachRow(attention, [&](const Edges& edges) HWY_ATTR {
    MixEdges(edges, attention.shares + edges.place * kHeadsAtOnce, out, false);
  });
}

// Writes the gradient of each product of a source and a vector to `changes`.
HWY_FLATTEN void FindChanges(const Edges& edges, const TileAttentionGradients& of, float* changes) {
  const TileAttention& all = edges.all;
  const float* shares = all.shares + edges.place * kHeadsAtOnce;
  MultiplySources(edges, of.output, changes);
  auto mean = hn::Zero(kFour);
  for (int64_t at = 0; at < edges.count * kHeadsAtOnce; at += kHeadsAtOnce)
    mean = hn::MulAdd(hn::LoadU(kFour, shares + at), hn::LoadU(kFour, changes + at), mean);
  const bool leaky = all.offsets.data != nullptr;
  const auto slope = hn::Set(kFour, leaky ? kAttentionLeak : 1);
  auto total = hn::Zero(kFour);
  for (int64_t e = 0; e < edges.count; ++e) {
    float* at = changes + e * kHeadsAtOnce;
    const uint64_t leaks = all.leaks[edges.place + e];
    auto change =
        hn::Mul(hn::LoadU(kFour, shares + e * kHeadsAtOnce), hn::Sub(hn::LoadU(kFour, at), mean));
    change = hn::IfThenElse(hn::LoadMaskBits(kFour, reinterpret_cast<const uint8_t*>(&leaks)),
                            hn::Mul(change, slope), change);
    total = hn::Add(total, change);
    hn::StoreU(hn::Mul(change, hn::Set(kFour, all.scale)), kFour, at);
  }
  if (!leaky) return;
  float* offsets = of.offsets.row(edges.row) + edges.quartet * kHeadsAtOnce;
  hn::StoreN(hn::Add(total, hn::LoadN(kFour, offsets, edges.heads)), kFour, offsets, edges.heads);
}

// An entry's source gets its share of each head's gradient, and its change times each vector.
HWY_FLATTEN void WriteEntryGradients(const Edges& edges, const TileAttentionGradients& of,
                                     const float* changes) {
  const TileAttention& all = edges.all;
  const int64_t width = all.sources.width;
  const int64_t stride = edges.count * kHeadsAtOnce;  // From quartet to quartet.
  const float* pieces[] = {of.output.row(edges.row), all.vectors.row(edges.row)};
  for (int64_t e = 0; e < edges.count; e += kHeadsAtOnce) {
    const int64_t rows = std::min(kHeadsAtOnce, edges.count - e);
    const float* factors[] = {all.shares + (edges.place + e) * kHeadsAtOnce,
                              changes + (edges.place + e) * kHeadsAtOnce};
    Mix(Mixture{of.entries + (edges.first + e) * width, rows, width, false, 2 * all.heads,
                [&](int64_t t) { return pieces[t & 1] + (t >> 1) * width; },
                [&](int64_t t, int64_t i) {
                  return factors[t & 1][(t >> 3) * stride + std::min(i, rows - 1) * kHeadsAtOnce +
                                        (t >> 1 & 3)];
                }});
  }
}

void AttendTileBackward(const TileAttention& attention, const TileAttentionGradients& of) {
  Array<float> changes(attention.quartets() * attention.entries() * kHeadsAtOnce);
  ForEachRow(attention, [&](const Edges& edges) HWY_ATTR {
    float* own = changes.data() + edges.place * kHeadsAtOnce;
    FindChanges(edges, of, own);
    MixEdges(edges, own, of.vectors, true);
    if (of.entries != nullptr && edges.quartet + 1 == attention.quartets())
      WriteEntryGradients({attention, edges.row, 0}, of, changes.data());
  });
}

}  // namespace
}  // namespace mqgnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mqgnn {

HWY_EXPORT(WeighTileEdges);
HWY_EXPORT(MixTileSources);
HWY_EXPORT(AttendTileBackward);

void WeighEdges(const TileAttention& attention) { HWY_DYNAMIC_DISPATCH(WeighTileEdges)(attention); }

void MixSources(const TileAttention& attention, Tile out) {
  HWY_DYNAMIC_DISPATCH(MixTileSources)(attention, out);
}

void AttendBackward(const TileAttention& attention, const TileAttentionGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(AttendTileBackward)(attention, gradients);
}

}  // namespace mqgnn
#endif
