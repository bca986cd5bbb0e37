#pragma once

#include <mutex>
#include <vector>

#include "common/graph/part.h"
#include "common/graph/part_edges.h"

namespace mqgnn {

// Answers from stored parts in this process. The work is done by the thread that reads the future,
// so a caller can first send its remote requests and then do the local share while they travel.
// A node or range that it does not hold, or an answer over `max_reply_bytes`, is an InputError.
class MappedPart : public Part {
 public:
  MappedPart(const GraphInfo& info, std::vector<StoredPart> parts,
             int64_t max_reply_bytes = INT64_MAX);

  std::future<Neighbors> Sample(std::span<const NodeId> nodes,
                                const SampleOptions& options) override;
  std::future<Rows> Read(std::span<const NodeId> nodes, const Column& column) override;
  std::future<Items> List(const ItemRange& items) override;
  std::future<EdgeAnswers> Ask(std::span<const EdgeQuery> queries) override;
  std::future<Events> Recall(std::span<const EventQuery> queries,
                             const EventOptions& options) override;
  const StoredPart* Stored(int part) const override;

  // Where the nodes' rows of a feature column start. They are float16 if it is.
  Array<const float*> Addresses(std::span<const NodeId> nodes, const Column& column) const;

  struct EdgeCount {
    int64_t total = 0;
    int64_t most = 0;  // That are looked at for one node.
  };

  // The sizes of the answers to Sample and Read, without making them.
  EdgeCount CountEdges(std::span<const NodeId> nodes, const SampleOptions& options) const;
  int64_t CountBytes(std::span<const NodeId> nodes, const Column& column) const;
  void CheckReplySize(int64_t bytes) const;

 private:
  static constexpr int64_t kPrefetchDistance = 16;

  struct Place {
    const StoredPart* part;
    int64_t slot;
  };

  static void RequireRoomForEdges(int64_t edges, int64_t bytes_each, int64_t memory);
  Place PlaceOf(NodeId node) const;
  Array<Place> Locate(std::span<const NodeId> nodes) const;
  const std::vector<PartEdges>& EdgesFor(bool weights) const;
  void RequestLists(std::span<const Place> places, int64_t next,
                    const SampleOptions& options) const;
  void PickEdges(std::span<const Place> places, const SampleOptions& options, Neighbors& out) const;
  void DrawUniformly(std::span<const Place> places, std::span<const int64_t> first_edges,
                     const SampleOptions& options, Neighbors& out) const;
  void DrawPlaces(std::span<const Place> places, std::span<const int64_t> first_edges,
                  const SampleOptions& options, Neighbors& out) const;
  Neighbors SampleNow(std::span<const NodeId> nodes, const SampleOptions& options) const;
  Events RecallNow(std::span<const EventQuery> queries, const EventOptions& options) const;
  Rows ReadNow(std::span<const NodeId> nodes, const Column& column) const;
  Items ListNow(const ItemRange& items) const;
  EdgeAnswers AskNow(std::span<const EdgeQuery> queries);

  PartRanges ranges_;
  std::vector<StoredPart> held_;
  std::vector<const StoredPart*> by_index_;  // Null for the others.
  int64_t max_reply_bytes_;
  int64_t edge_types_;
  bool timed_;
  bool paged_ = false;
  std::vector<PartEdges> edges_;  // By held part; so are the next two.
  mutable std::vector<WeightIndex> weight_indices_;
  mutable std::vector<PartEdges> weighed_edges_;
  mutable std::once_flag weighed_;  // Those two wait for the first use of the weights.
};

}  // namespace mqgnn
