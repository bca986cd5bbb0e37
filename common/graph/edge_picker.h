#pragma once

#include <span>
#include <vector>

#include "common/graph/part_edges.h"
#include "common/graph/sample_options.h"

namespace mqgnn {

// A part's edges, as the draws need them.
struct DrawnPart {
  const StoredPart& stored;
  const PartEdges& edges;
  // For a draw by weight: how many edges have none before every kEdgesPerSum-th, and one more.
  std::span<const int64_t> weightless;
};

std::vector<int64_t> CountWeightless(const StoredPart& part);

// The draws that are not plain. One that is uniform or by weight takes time in proportion to its
// fan-out, after a search; the others look at every edge of a node.
class EdgePicker {
 public:
  struct Picked {
    int64_t edge;
    float weight;  // As in Neighbors.
  };

  // The options must outlive it.
  explicit EdgePicker(const SampleOptions& options) : options_(options) {}

  // Whether Pick leaves hidden edges among those that it draws. Few nodes draw one, and the caller
  // can test the edges of many nodes at once. It must then PickAgain for those that did.
  bool leaves_hidden() const { return hides() && options_.draw == Draw::kUniform; }

  // Appends the edges of the part's own node in `slot`, and returns its degree as in Neighbors.
  uint32_t Pick(const DrawnPart& part, int64_t slot, std::vector<Picked>& picked) {
    return PickEachType(part, slot, false, picked);
  }
  uint32_t PickAgain(const DrawnPart& part, int64_t slot, std::vector<Picked>& picked) {
    return PickEachType(part, slot, true, picked);
  }

 private:
  // Some of a node's edges that are drawn from together.
  struct List {
    const DrawnPart& part;
    int64_t slot;
    Range edges;
    int64_t fanout;
    RandomKey key;
  };

  bool hides() const { return !options_.hidden.hidden.empty(); }
  bool IsHidden(const List& list, int64_t edge) const;
  uint32_t PickEachType(const DrawnPart& part, int64_t slot, bool again,
                        std::vector<Picked>& picked);
  // Each of these three returns how many edges count.
  int64_t PickUniformly(const List& list, bool again);
  int64_t PickByWeight(const List& list);
  int64_t PickByScan(const List& list);

  void FindVisible(const List& list);
  void DrawBySearch(const List& list, int64_t positive, size_t first);
  void TakeUniformly(std::span<const int64_t> edges, int64_t count, RandomKey key);
  template <class RankOf>
  void TakeLowest(int64_t count, RankOf rank_of);
  void TakeCachedFirst(const List& list);
  void Weigh(size_t first, int64_t population);

  const SampleOptions& options_;
  std::vector<Picked>* picked_ = nullptr;
  std::vector<int64_t> edges_;  // Those that may be drawn.
  std::vector<int64_t> cached_;
  std::vector<int64_t> positions_;
  std::vector<std::pair<double, int64_t>> lowest_;
  std::vector<PartEdges::Weighed> taken_;  // In the order of the edges.
};

}  // namespace mqgnn
