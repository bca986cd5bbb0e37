#include "common/kernels/best_matches.h"
#include "common/kernels/cuda/launch.cuh"

namespace mqgnn {
namespace {

// A warp to a source. Few scores beat its worst match, so all lanes look for them, and
// the first alone keeps the heap.
__global__ void OfferScores(MatrixView<const float> scores, int64_t first, BestMatches best) {
  constexpr int kPerLane = 8;
  const int64_t source = WarpInGrid();
  if (source >= scores.rows) return;
  for (int64_t begin = 0; begin < scores.columns; begin += int64_t{kPerLane} * kLanes) {
    const auto match = [&](int k, int lane) {
      const int64_t at = begin + int64_t{k} * kLanes + lane;
      return at < scores.columns ? Match{scores.row(source)[at], Ordinal{first + at}}
                                 : Match::None();
    };
    const Match own = Lane() == 0 ? best.WorstOf(source) : Match::None();
    const Match worst{__shfl_sync(~0U, own.score, 0),
                      Ordinal{__shfl_sync(~0U, Index(own.target), 0)}};
    bool beats = false;
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) beats |= match(k, Lane()) < worst;
    for (unsigned lanes = __ballot_sync(~0U, beats); Lane() == 0 && lanes != 0;
         lanes &= lanes - 1) {
      for (int k = 0; k < kPerLane; ++k)
        best.Offer(source, match(k, __ffs(static_cast<int>(lanes)) - 1));
    }
  }
}

}  // namespace

void Offer(Gpu& gpu, MatrixView<const float> scores, int64_t first, const BestMatches& best) {
  Launch(gpu, CeilDiv(scores.rows, kWarps), 1, OfferScores, scores, first, best);
}

}  // namespace mqgnn
