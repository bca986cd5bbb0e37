#pragma once

#include <cmath>
#include <variant>

#include "common/kernels/attention.h"

// The passes of attention.h, with their arithmetic on the CPU. There a pass works on one piece of
// one row of a sparse matrix at a time: a head, or some columns. cuda/row_passes.cu has the GPU's.
namespace mqgnn {

struct RowEntries {
  const SparseMatrix::Entry* first;
  const SparseMatrix::Entry* past;

  constexpr const SparseMatrix::Entry* begin() const { return first; }
  constexpr const SparseMatrix::Entry* end() const { return past; }
};

// In eight partial sums, which a compiler may keep in a vector without changing the result.
template <class Term>
float SumOfTerms(int64_t count, Term term) {
  float sums[8] = {};
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int lane = 0; lane < 8; ++lane) sums[lane] += term(i + lane);
  }
  float total =
      (sums[0] + sums[4]) + (sums[2] + sums[6]) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
  for (; i < count; ++i) total += term(i);
  return total;
}

struct AttentionPass : Attention {
  static constexpr float Slope(float x) { return x > 0 ? 1 : kAttentionLeak; }
  static void Fill(float* to, int64_t count) {
    for (int64_t i = 0; i < count; ++i) to[i] = 0;
  }
  void AddTimes(float factor, const float* __restrict from, float* __restrict to) const {
    for (int64_t i = 0; i < width; ++i) to[i] += factor * from[i];
  }
  void Scale(float factor, float* row) const {
    for (int64_t i = 0; i < width; ++i) row[i] *= factor;
  }
  float Dot(const float* one, const float* other) const {
    return SumOfTerms(width, [=](int64_t i) { return one[i] * other[i]; });
  }

  // `to` and `from` count heads through all rows.
  float Score(int64_t to, int64_t from, int64_t head) const {
    const float* q = queries + to * key_width();
    const float* k = keys + from * key_width();
    if (scoring == Scoring::kAdditive) return (*q + *k) * Slope(*q + *k);
    if (scoring == Scoring::kDotProduct) return Dot(q, k) / sqrtf(static_cast<float>(width));
    const float* a = vector + (vector_by_destination ? to : head) * width;
    return SumOfTerms(width, [=](int64_t i) { return a[i] * (q[i] + k[i]) * Slope(q[i] + k[i]); });
  }

  // Adds `change` times the score's derivative by `own`, which is its query or its key.
  void AddDerivative(float change, const float* own, const float* other, int64_t to, int64_t head,
                     float* __restrict sum) const {
    if (scoring == Scoring::kAdditive) {
      *sum += change * Slope(*own + *other);
    } else if (scoring == Scoring::kDotProduct) {
      AddTimes(change / sqrtf(static_cast<float>(width)), other, sum);
    } else {
      const float* a = vector + (vector_by_destination ? to : head) * width;
      for (int64_t i = 0; i < width; ++i) sum[i] += change * a[i] * Slope(own[i] + other[i]);
    }
  }

  constexpr int64_t pieces() const { return heads; }
};

// The softmax is taken online: whenever a larger score turns up, the sums so far are scaled down.
struct AttendRows : AttentionPass {
  bool resumes = false;  // Only on the CPU.

  // The rows that an entry's column leads to, for prefetching.
  constexpr RowsView reads() const { return {.data = values, .width = heads * width}; }

  void operator()(int64_t row, int64_t head, RowEntries edges) const {
    const int64_t to = row * heads + head;
    float* sum = output + to * width;
    if (!resumes) Fill(sum, width);
    float top = resumes ? logs[to] : -INFINITY;
    float total = top == -INFINITY ? 0 : 1;
    for (const auto [source, weight] : edges) {
      if (weight == 0) continue;
      const int64_t from = Index(source) * heads + head;
      const float score = Score(to, from, head);
      float share = weight;
      if (score > top) {
        const float shrink = total > 0 ? expf(top - score) : 0;
        Scale(shrink, sum);
        total *= shrink;
        top = score;
      } else {
        share *= expf(score - top);
      }
      total += share;
      AddTimes(share, values + from * width, sum);
    }
    if (total != 0) Scale(1 / total, sum);
    logs[to] = total != 0 ? top + logf(total) : -INFINITY;
  }
};

struct QueryGradients : AttentionPass {
  AttentionGradients of;

  constexpr RowsView reads() const { return {.data = values, .width = heads * width}; }

  void operator()(int64_t row, int64_t head, RowEntries edges) const {
    const int64_t to = row * heads + head;
    const float* upstream = of.output + to * width;
    const float* q = queries + to * key_width();
    const float mean = of.scratch[to] = Dot(upstream, output + to * width);
    Fill(of.queries + to * key_width(), key_width());
    if (scoring == Scoring::kDynamic) Fill(of.vector + to * width, width);
    for (const auto [source, weight] : edges) {
      if (weight == 0) continue;
      const int64_t from = Index(source) * heads + head;
      const float* k = keys + from * key_width();
      const float share = weight * expf(Score(to, from, head) - logs[to]);
      const float change = share * (Dot(upstream, values + from * width) - mean);
      AddDerivative(change, q, k, to, head, of.queries + to * key_width());
      if (scoring != Scoring::kDynamic) continue;
      float* __restrict sum = of.vector + to * width;
      for (int64_t i = 0; i < width; ++i) sum[i] += change * (q[i] + k[i]) * Slope(q[i] + k[i]);
    }
  }
};

// On the transpose, after QueryGradients.
struct SourceGradients : AttentionPass {
  AttentionGradients of;

  constexpr RowsView reads() const { return {.data = of.output, .width = heads * width}; }

  void operator()(int64_t row, int64_t head, RowEntries edges) const {
    const int64_t from = row * heads + head;
    Fill(of.keys + from * key_width(), key_width());
    Fill(of.values + from * width, width);
    for (const auto [destination, weight] : edges) {
      if (weight == 0) continue;
      const int64_t to = Index(destination) * heads + head;
      const float* upstream = of.output + to * width;
      const float share = weight * expf(Score(to, from, head) - logs[to]);
      const float change = share * (Dot(upstream, values + from * width) - of.scratch[to]);
      AddTimes(share, upstream, of.values + from * width);
      AddDerivative(change, keys + from * key_width(), queries + to * key_width(), to, head,
                    of.keys + from * key_width());
    }
  }
};

struct MaximumPass : Maximum {
  static constexpr int64_t kColumns = 32;  // In a piece.

  constexpr int64_t pieces() const { return CeilDiv(width, kColumns); }
  constexpr int64_t ColumnsOf(int64_t piece) const {
    return width - piece * kColumns < kColumns ? width - piece * kColumns : kColumns;
  }
};

struct MaximumRows : MaximumPass {
  bool resumes = false;  // Only on the CPU.

  constexpr RowsView reads() const { return {.data = values, .width = width}; }

  void operator()(int64_t row, int64_t piece, RowEntries edges) const {
    const int64_t count = ColumnsOf(piece);
    float* __restrict best = output + row * width + piece * kColumns;
    int32_t* __restrict winner = winners + row * width + piece * kColumns;
    for (int64_t i = 0; !resumes && i < count; ++i) {
      best[i] = 0;
      winner[i] = -1;
    }
    for (const auto [source, weight] : edges) {
      if (weight == 0) continue;
      const float* from = values + Index(source) * width + piece * kColumns;
      for (int64_t i = 0; i < count; ++i) {
        const bool wins = winner[i] < 0 || from[i] > best[i];
        best[i] = wins ? from[i] : best[i];
        winner[i] = wins ? static_cast<int32_t>(source) : winner[i];
      }
    }
  }
};

// On the transpose.
struct MaximumGradients : MaximumPass {
  const float* upstream;
  float* gradient;

  constexpr RowsView reads() const { return {.data = upstream, .width = width}; }

  void operator()(int64_t row, int64_t piece, RowEntries edges) const {
    const int64_t count = ColumnsOf(piece);
    float* __restrict sum = gradient + row * width + piece * kColumns;
    AttentionPass::Fill(sum, count);
    Row previous{-1};  // Edges of two types may join the same nodes, and a value wins once.
    for (const auto [destination, weight] : edges) {
      if (weight == 0 || destination == previous) continue;
      previous = destination;
      const int64_t at = Index(destination) * width + piece * kColumns;
      for (int64_t i = 0; i < count; ++i) sum[i] += winners[at + i] == row ? upstream[at + i] : 0;
    }
  }
};

using RowPass =
    std::variant<AttendRows, QueryGradients, SourceGradients, MaximumRows, MaximumGradients>;

// The first is threaded, and built for each vector width.
void RunPass(const SparseMatrix& matrix, const RowPass& pass);
void RunPass(Gpu& gpu, const SparseMatrix& matrix, const RowPass& pass);

// For the first.
template <class Pass>
void RunPassOn(const SparseMatrix& matrix, const Pass& given, Range rows, Range pieces) {
  constexpr int64_t kAhead = 6;
  constexpr int64_t kMostAhead = 256;  // More would leave the cache again.
  const Pass pass = given;             // Which no store can alias.
  const SparseMatrix::Entry* entries = matrix.entries.data();
  const RowsView input = pass.reads();
  int64_t fetched = matrix.offsets[rows.begin];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t end = matrix.offsets[row + 1];
    fetched = std::max(fetched, matrix.offsets[row]);
    for (; fetched <
           std::min({end + kAhead, matrix.offsets[row] + kMostAhead, matrix.offsets[rows.end]});
         ++fetched) {
      const float* wanted = input.row(Index(entries[fetched].column));
      for (int64_t at = 0; at < input.width; at += 16) __builtin_prefetch(wanted + at);
    }
    for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
      pass(row, piece, {entries + matrix.offsets[row], entries + end});
    }
  }
}

}  // namespace mqgnn
