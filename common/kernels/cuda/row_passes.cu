// Attention and the maximum, as row_passes.h has them for the CPU, with the sums in registers.

#include "common/kernels/cuda/heads.cuh"
#include "common/kernels/cuda/row_walk.cuh"
#include "common/kernels/row_passes.h"

namespace mqgnn {
namespace {

using Edge = SparseMatrix::Entry;

template <class Pass>
struct HeadWork : Pass {
  Heads layout;

  constexpr int64_t slices() const { return layout.slices(); }
};

__device__ __forceinline__ void AddTimes(float factor, const Floats& from, Floats& to) {
  ForEachColumn([&](int k) { to.at[k] += factor * from.at[k]; });
}

// `to` and `from` count heads through all rows.
template <class Pass>
class PassLane {
 public:
  using Work = HeadWork<Pass>;

  __device__ PassLane(const Work& work, int64_t row, const Edge* /*first*/)
      : pass(work), lane(work.layout), own(lane.In(row)) {}

  __device__ bool idle() const { return lane.idle(); }

 protected:
  const Work& pass;
  HeadLane lane;
  int64_t own;
};

// The scoring is a constant, so that each kernel has the registers of just one.
template <class Pass, Scoring kScoring>
class AttentionLane : public PassLane<Pass> {
 public:
  using PassLane<Pass>::PassLane;

 protected:
  using PassLane<Pass>::pass;
  using PassLane<Pass>::lane;

  __device__ static float Slope(float x) { return AttentionPass::Slope(x); }
  __device__ float scale() const { return 1 / sqrtf(static_cast<float>(pass.width)); }
  __device__ const float* VectorOf(int64_t to) const {
    return pass.vector + (pass.vector_by_destination ? to : lane.head()) * pass.width;
  }

  __device__ __forceinline__ float Score(int64_t to, int64_t from) const {
    if (kScoring == Scoring::kAdditive) {
      const float sum = pass.queries[to] + pass.keys[from];
      return sum * Slope(sum);
    }
    const float* query = pass.queries + to * pass.width;
    const float* key = pass.keys + from * pass.width;
    if (kScoring == Scoring::kDotProduct) return lane.Dot(query, key) * scale();
    return lane.Total([&](int first) {
      const Floats a = lane.Load(VectorOf(to), first);
      Floats sums = lane.Load(query, first);
      AddTimes(1, lane.Load(key, first), sums);
      float total = 0;
      ForEachColumn([&](int k) { total += a.at[k] * sums.at[k] * Slope(sums.at[k]); });
      return total;
    });
  }

  // An edge's share of its destination, and the gradient of its score.
  struct Weighed {
    float share;
    float change;
  };
  __device__ __forceinline__ Weighed Weigh(int64_t to, int64_t from, float weight,
                                           float mean) const {
    const float share = weight * expf(Score(to, from) - pass.logs[to]);
    const float pull = lane.Dot(pass.of.output + to * pass.width, pass.values + from * pass.width);
    return {share, share * (pull - mean)};
  }

  // For kDynamic: the query plus the key.
  __device__ __forceinline__ Floats Joined(int64_t to, int64_t from) const {
    Floats sums = lane.Load(pass.queries + to * pass.width);
    AddTimes(1, lane.Load(pass.keys + from * pass.width), sums);
    return sums;
  }

  // Adds `change` times the score's derivative by the query or the key. `other` is the other one.
  __device__ __forceinline__ void AddDerivative(float change, int64_t to, int64_t from,
                                                const float* other, Floats& sum) const {
    if (kScoring == Scoring::kAdditive) {
      sum.at[0] += change * Slope(pass.queries[to] + pass.keys[from]);
    } else if (kScoring == Scoring::kDotProduct) {
      AddTimes(change * scale(), lane.Load(other), sum);
    } else {
      const Floats a = lane.Load(VectorOf(to));
      const Floats sums = Joined(to, from);
      ForEachColumn([&](int k) { sum.at[k] += change * a.at[k] * Slope(sums.at[k]); });
    }
  }

  __device__ __forceinline__ void StoreDerivative(const Floats& sum, float* all) const {
    if (kScoring != Scoring::kAdditive) return lane.Store(sum, all + this->own * pass.width);
    if (lane.leads()) all[this->own] = sum.at[0];
  }

  __device__ int64_t key_width() const { return kScoring == Scoring::kAdditive ? 1 : pass.width; }
};

// The softmax is taken online: whenever a larger score turns up, the sums so far are scaled down.
template <Scoring kScoring>
class Attending : public AttentionLane<AttendRows, kScoring> {
 public:
  using AttentionLane<AttendRows, kScoring>::AttentionLane;

  struct State {
    float top;
    float total;
    Floats sum;
  };

  __device__ __forceinline__ void Add(const Edge* first, const Edge* past) {
    const auto& pass = this->pass;
    for (const auto [source, weight] : RowEntries{first, past}) {
      if (weight == 0) continue;
      const int64_t from = this->lane.In(Index(source));
      const Floats values = this->lane.Load(pass.values + from * pass.width);
      Take(this->Score(this->own, from), weight, weight, values);
    }
  }

  __device__ __forceinline__ void Merge(const State& window) {
    if (window.total != 0) Take(window.top, window.total, 1, window.sum);
  }

  __device__ __forceinline__ void Store() const {
    const auto& pass = this->pass;
    Floats mean = {};
    if (state.total != 0) AddTimes(1 / state.total, state.sum, mean);
    this->lane.Store(mean, pass.output + this->own * pass.width);
    if (this->lane.leads())
      pass.logs[this->own] = state.total != 0 ? state.top + logf(state.total) : -INFINITY;
  }

  State state = {-INFINITY, 0, {}};

 private:
  __device__ __forceinline__ void Take(float score, float total, float factor, const Floats& sum) {
    const float ratio = expf(-fabsf(score - state.top));
    const float shrink = score > state.top ? ratio : 1;
    const float share = score > state.top ? 1 : ratio;
    state.top = fmaxf(state.top, score);
    state.total = state.total * shrink + total * share;
    ForEachColumn(
        [&](int k) { state.sum.at[k] = state.sum.at[k] * shrink + factor * share * sum.at[k]; });
  }
};

// The gradients of a query and the vector, or of a key and a value.
struct TwoSums {
  Floats scored;
  Floats other;

  __device__ __forceinline__ void Add(const TwoSums& more) {
    AddTimes(1, more.scored, scored);
    AddTimes(1, more.other, other);
  }
};

template <Scoring kScoring>
class QuerySums : public AttentionLane<QueryGradients, kScoring> {
 public:
  using AttentionLane<QueryGradients, kScoring>::AttentionLane;

  __device__ __forceinline__ void Add(const Edge* first, const Edge* past) {
    const auto& pass = this->pass;
    const int64_t to = this->own;
    mean_ = this->lane.Dot(pass.of.output + to * pass.width, pass.output + to * pass.width);
    for (const auto [source, weight] : RowEntries{first, past}) {
      if (weight == 0) continue;
      const int64_t from = this->lane.In(Index(source));
      const float change = this->Weigh(to, from, weight, mean_).change;
      this->AddDerivative(change, to, from, pass.keys + from * this->key_width(), state.scored);
      if (kScoring != Scoring::kDynamic) continue;
      const Floats sums = this->Joined(to, from);
      ForEachColumn(
          [&](int k) { state.other.at[k] += change * sums.at[k] * this->Slope(sums.at[k]); });
    }
  }

  __device__ __forceinline__ void Merge(const TwoSums& window) { state.Add(window); }

  __device__ __forceinline__ void Store() const {
    const auto& pass = this->pass;
    this->StoreDerivative(state.scored, pass.of.queries);
    if (kScoring == Scoring::kDynamic)
      this->lane.Store(state.other, pass.of.vector + this->own * pass.width);
    if (this->lane.leads()) pass.of.scratch[this->own] = mean_;
  }

  TwoSums state = {};

 private:
  float mean_ = 0;
};

template <Scoring kScoring>
class SourceSums : public AttentionLane<SourceGradients, kScoring> {
 public:
  using AttentionLane<SourceGradients, kScoring>::AttentionLane;

  __device__ __forceinline__ void Add(const Edge* first, const Edge* past) {
    const auto& pass = this->pass;
    for (const auto [destination, weight] : RowEntries{first, past}) {
      if (weight == 0) continue;
      const int64_t to = this->lane.In(Index(destination));
      const Floats upstream = this->lane.Load(pass.of.output + to * pass.width);
      const auto [share, change] = this->Weigh(to, this->own, weight, pass.of.scratch[to]);
      AddTimes(share, upstream, state.other);
      this->AddDerivative(change, to, this->own, pass.queries + to * this->key_width(),
                          state.scored);
    }
  }

  __device__ __forceinline__ void Merge(const TwoSums& window) { state.Add(window); }

  __device__ __forceinline__ void Store() const {
    this->StoreDerivative(state.scored, this->pass.of.keys);
    this->lane.Store(state.other, this->pass.of.values + this->own * this->pass.width);
  }

  TwoSums state = {};
};

class Maxima : public PassLane<MaximumRows> {
 public:
  using PassLane::PassLane;

  struct State {
    Floats best;
    LaneValues<int32_t> winners;
  };

  __device__ __forceinline__ void Add(const Edge* first, const Edge* past) {
    for (const Edge& edge : RowEntries{first, past}) {
      if (edge.weight == 0) continue;
      const auto source = static_cast<int32_t>(edge.column);
      const Floats values = lane.Load(pass.values + source * pass.width);
      ForEachColumn([&](int k) { Offer(k, values.at[k], source); });
    }
  }

  __device__ __forceinline__ void Merge(const State& window) {
    if (window.winners.at[0] < 0) return;
    ForEachColumn([&](int k) { Offer(k, window.best.at[k], window.winners.at[k]); });
  }

  __device__ __forceinline__ void Store() const {
    lane.Store(state.best, pass.output + own * pass.width);
    lane.Store(state.winners, pass.winners + own * pass.width);
  }

  State state = {{}, {{-1, -1, -1, -1, -1, -1, -1, -1}}};

 private:
  __device__ __forceinline__ void Offer(int k, float value, int32_t source) {
    if (state.winners.at[k] >= 0 && !(value > state.best.at[k])) return;
    state.best.at[k] = value;
    state.winners.at[k] = source;
  }
};

class WinnerSums : public PassLane<MaximumGradients> {
 public:
  __device__ WinnerSums(const Work& work, int64_t row, const Edge* first)
      : PassLane(work, row, first), first_of_row_(first) {}

  __device__ __forceinline__ void Add(const Edge* first, const Edge* past) {
    for (const Edge* edge = first; edge < past; ++edge) {
      if (edge->weight == 0 || Repeats(edge)) continue;
      const int64_t at = Index(edge->column) * pass.width;
      const Floats upstream = lane.Load(pass.upstream + at);
      const LaneValues<int32_t> winners = lane.Load<int32_t>(pass.winners + at);
      ForEachColumn([&](int k) { state.at[k] += winners.at[k] == own ? upstream.at[k] : 0; });
    }
  }

  __device__ __forceinline__ void Merge(const Floats& window) { AddTimes(1, window, state); }
  __device__ __forceinline__ void Store() const {
    lane.Store(state, pass.gradient + own * pass.width);
  }

  Floats state = {};

 private:
  // Edges of two types may join the same nodes, and a value wins once.
  __device__ bool Repeats(const Edge* edge) const {
    for (const Edge* other = edge; other > first_of_row_ && other[-1].column == edge->column;
         --other) {
      if (other[-1].weight != 0) return true;
    }
    return false;
  }

  const Edge* first_of_row_;
};

template <template <Scoring> class Sums, class Pass>
void WalkHeads(Gpu& gpu, const SparseMatrix& matrix, const Pass& pass) {
  using enum Scoring;
  const HeadWork<Pass> work{pass, {pass.heads, pass.width}};
  if (pass.scoring == kAdditive) Walk<Sums<kAdditive>>(gpu, matrix, work);
  if (pass.scoring == kDynamic) Walk<Sums<kDynamic>>(gpu, matrix, work);
  if (pass.scoring == kDotProduct) Walk<Sums<kDotProduct>>(gpu, matrix, work);
}

}  // namespace

void RunPass(Gpu& gpu, const SparseMatrix& matrix, const RowPass& pass) {
  if (const auto* one = std::get_if<AttendRows>(&pass)) WalkHeads<Attending>(gpu, matrix, *one);
  if (const auto* one = std::get_if<QueryGradients>(&pass)) WalkHeads<QuerySums>(gpu, matrix, *one);
  if (const auto* one = std::get_if<SourceGradients>(&pass))
    WalkHeads<SourceSums>(gpu, matrix, *one);
  if (const auto* one = std::get_if<MaximumRows>(&pass))
    Walk<Maxima>(gpu, matrix, {*one, {1, one->width}});
  if (const auto* one = std::get_if<MaximumGradients>(&pass))
    Walk<WinnerSums>(gpu, matrix, {*one, {1, one->width}});
}

}  // namespace mqgnn
