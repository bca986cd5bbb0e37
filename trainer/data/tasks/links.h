#pragma once

#include "trainer/data/examples.h"
#include "trainer/job/job.h"

namespace mqgnn {

// The edges that a dataset holds links out of.
struct LinkType {
  // Throws InputError if it holds none out.
  explicit LinkType(const GraphInfo& graph);

  int type = 0;
  int reverse_type = 0;
  int source_type = 0;
  int target_type = 0;
  bool directed = false;
  std::vector<int> mirrors;  // Other types that join the same pairs, and their reverses.
};

// How popular each node is: one more than the links of that type that lead to it.
Array<float> PopularityOf(const DistGraph& graph, std::span<const NodeId> nodes);

// This rank's share of the edges to predict.
//
// A hash puts each edge in a bucket, and a step takes some buckets, which its sampler hides on all
// ranks and servers. So a batch has the size asked for only on average, but no block holds an edge
// that the step asks about, and the ranks need not tell each other their edges.
class Links final : public Examples {
 public:
  struct Options {
    int64_t batch_size =
        1;  // A step takes at most a quarter of the links, as it sees only the rest.
    int64_t negatives = 1;  // For each edge.
  };

  // A collective.
  Links(const Job& job, const Options& options);

  Items items() const override { return {buckets_, std::ssize(buckets_), buckets_per_step_}; }
  int64_t bytes() const override { return 16 * std::ssize(own_) + by_ordinal_.bytes(); }
  Seeds Take(const BatchPlan::Step& step) const override;
  int64_t edges() const { return edges_; }  // Of all ranks.

  // A collective: this rank's share of a split's links, each followed by `negatives` pairs that are
  // no edge of any split, and no negative of the other. For `ranking` those share an end with the
  // link. They depend on the dataset alone.
  Seeds HeldOut(Split split, int64_t negatives, bool ranking) const;
  // Throws InputError unless that, for both splits, fits this rank's memory.
  void RequireRoom(int64_t negatives) const;

 private:
  // Stored edges lead to the *anchor*: the target of a directed link, and else its source.
  struct Pair {
    Ordinal anchor;
    Ordinal other;

    auto operator<=>(const Pair&) const = default;
  };

  bool Counts(Pair pair) const;
  std::vector<Pair> OwnEdges() const;
  std::vector<Pair> OwnHeldOut(Split split) const;
  std::vector<bool> AreEdges(std::span<const Pair> pairs) const;
  Seeds SeedsOf(std::span<const Pair> pairs, std::span<const float> targets) const;

  const Job& job_;
  int64_t negatives_;
  LinkType type_;
  int anchor_type_;
  Range anchors_;  // These two are ordinals.
  Range others_;
  SampleOptions stored_;  // Asks for the edges that lead to anchors.
  Array<NodeId> by_ordinal_;
  HiddenEdges hidden_;
  int64_t edges_ = 0;
  int64_t buckets_per_step_ = 1;
  std::vector<int64_t> buckets_;
  std::vector<int64_t> global_counts_;  // By bucket.
  std::vector<int64_t> starts_;         // By bucket, in the next; and one more.
  std::vector<Pair> own_;
};

}  // namespace mqgnn
