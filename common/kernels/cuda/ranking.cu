#include "common/kernels/best_matches.h"
#include "common/kernels/cuda/launch.cuh"

namespace mqgnn {
namespace {

// A warp to a source. Few scores beat its worst match, and the lanes that have one take turns.
__global__ void OfferScores(MatrixView<const float> scores, int64_t first, BestMatches best) {
  constexpr int kPerLane = 8;
  const int64_t source = WarpInGrid();
  if (source >= scores.rows) return;
  for (int64_t begin = 0; begin < scores.columns; begin += int64_t{kPerLane} * kLanes) {
    const auto match = [&](int k) {
      const int64_t at = begin + int64_t{k} * kLanes + Lane();
      return at < scores.columns ? Match{scores.row(source)[at], Ordinal{first + at}}
                                 : Match::None();
    };
    const Match worst = best.WorstOf(source);
    bool beats = false;
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) beats |= match(k) < worst;
    for (unsigned lanes = __ballot_sync(~0U, beats); lanes != 0; lanes &= lanes - 1) {
      const bool next = (lanes & -lanes) == 1U << Lane();
      for (int k = 0; next && k < kPerLane; ++k) best.Offer(source, match(k));
      __syncwarp();
    }
  }
}

}  // namespace

void Offer(Gpu& gpu, MatrixView<const float> scores, int64_t first, const BestMatches& best) {
  Launch(gpu, CeilDiv(scores.rows, kWarps), 1, OfferScores, scores, first, best);
}

}  // namespace mqgnn
