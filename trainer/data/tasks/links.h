#pragma once

#include "trainer/data/examples.h"
#include "trainer/data/tasks/link_types.h"
#include "trainer/data/tasks/node_list.h"

namespace mqgnn {

// This rank's share of the edges to predict.
//
// A hash puts each edge in a bucket, and a step takes some buckets, which its sampler hides on all
// ranks and servers. So a batch has the size asked for only on average, but no block holds an edge
// that the step asks about, and the ranks need not tell each other their edges.
class Links final : public Examples {
 public:
  struct Options {
    // A step takes at most a quarter of the links, as it sees only the rest.
    int64_t batch_size = 1;
    int64_t negatives = 1;  // For each link; or if they are `shared`, for each step.
    bool shared = false;
    bool hides = true;  // Whether the model reads any edge.
  };

  // A collective.
  Links(const Job& job, const Options& options);
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;

  // A collective. A link whose source has such pairs takes every other negative from them.
  void AddNegatives(const NodeListFile& list);

  Items items() const override { return {buckets_, std::ssize(buckets_), buckets_per_step_}; }
  int64_t bytes() const override;
  Seeds Take(const BatchPlan::Step& step) const override;
  int64_t edges() const { return edges_; }  // Of all ranks.

  // A collective: this rank's share of a split's links, each followed by `negatives` pairs that are
  // no edge of any split, and no negative of the other. For `ranking` those share an end with the
  // link. They depend on the dataset alone.
  Seeds HeldOut(Split split, int64_t negatives, bool ranking) const;
  // Throws InputError unless that, for both splits, fits this rank's memory.
  void RequireRoom(int64_t negatives) const;

 private:
  // Two thirds the size of a Link, as there is one for every edge.
  struct Packed {
    static Packed Of(Link link);
    Link link() const;

    Ordinal target;
    int64_t rest;  // The source, with the relation above it as in a held-out link.
  };

  std::vector<Packed> OwnEdges() const;
  std::vector<bool> AreEdges(std::span<const Link> pairs) const;
  Seeds SeedsOf(std::span<const Link> pairs, std::span<const float> targets) const;
  Seeds AgainstShared(std::span<const Link> links, RandomKey key) const;
  Seeds AgainstOwn(std::span<const Link> links, RandomKey key) const;
  Link Oriented(Link link) const;
  // The end that a link is stored at, and then the other.
  std::array<Ordinal, 2> EndsOf(Link link) const;
  Link WithEnd(Link link, int end, RandomKey key, int64_t counter) const;  // A random node there.

  const Job& job_;
  Options options_;
  std::vector<LinkType> types_;
  LinkEnds ends_;
  std::vector<Range> ordinals_;  // By node type.
  Range answers_;                // Those of all nodes that a link may be completed with.
  Array<NodeId> by_ordinal_;
  HiddenEdges hidden_;
  int64_t edges_ = 0;
  int64_t buckets_per_step_ = 1;
  std::vector<int64_t> buckets_;
  std::vector<int64_t> global_counts_;  // By bucket.
  std::vector<int64_t> starts_;         // By bucket, in the next; and one more.
  std::vector<Packed> own_;
  std::vector<Link> given_;  // Negatives, by source and relation.
};

}  // namespace mqgnn
