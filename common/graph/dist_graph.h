#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/graph/feature_cache.h"
#include "common/graph/part.h"

namespace mqgnn {

// Where the feature rows of some nodes are, in the order asked: in a mapped part, the cache, or one
// of the `received` buffers. Valid for as long as this and the graph live.
struct FeatureRows {
  Array<const float*> addresses;
  std::vector<Rows> received;
  int64_t remote_rows = 0;   // Those asked for that are not mapped, repeats included.
  int64_t cached_rows = 0;   // Those of them that the cache had.
  int64_t fetched_rows = 0;  // That servers sent for the rest: each row once, or sums of them.
  int64_t remote_bytes = 0;
};

// The sums to ask of one holder, built up term by term.
class SumQuery {
 public:
  void Add(NodeId node, float weight) {
    nodes_.push_back(node);
    weights_.push_back(weight);
  }
  // Closes a sum of fewer than kMaxRequestNodes terms, and returns its number.
  int64_t EndSum() {
    offsets_.push_back(std::ssize(nodes_));
    return count() - 1;
  }

  int64_t count() const { return std::ssize(offsets_) - 1; }
  // As many sums from `first` on as one request can carry, and at most `most`.
  Sums Piece(int64_t first, int64_t most) const;

 private:
  std::vector<int64_t> offsets_ = {0};
  std::vector<NodeId> nodes_;
  std::vector<float> weights_;
};

// The whole graph, over any mix of mapped and remote parts. A call sends one request to each holder
// (more only past the size limits), all at once, and answers in the order asked. Safe to call from
// many threads.
class DistGraph {
 public:
  // `holders[p]` answers for part p. One holder may stand for several parts.
  DistGraph(GraphInfo info, const std::vector<std::shared_ptr<Part>>& holders);

  const GraphInfo& info() const { return info_; }
  const PartRanges& ranges() const { return ranges_; }
  // Whether every feature row is read where it is stored, without a copy.
  bool features_in_place() const {
    return all_mapped() && !IsCopied(info().GetColumn(kFeatureColumn));
  }
  // Whether even its mapped rows are copied.
  bool IsCopied(const Column& features) const {
    return paged_ || features.sparse() || features.dtype == kFloat16Type;
  }
  bool all_mapped() const;
  bool paged() const { return paged_; }  // As any of its StoredParts is.
  int num_holders() const { return static_cast<int>(holders_.size()); }
  int HolderOf(NodeId node) const { return holder_of_part_[ranges_.Owner(node)]; }
  bool IsMapped(NodeId node) const { return HolderOf(node) < mapped_holders_; }
  // Null unless the part is mapped.
  const StoredPart* Stored(int part) const { return holders_[holder_of_part_[part]]->Stored(part); }

  int TypeOf(NodeId node) const { return runs_[by_type_.Owner(node)].type; }
  const Column& FeaturesOf(NodeId node) const;  // Throws if it has none.
  // This and the next three are for caches, and so take a node with sparse features to have none.
  int64_t FeatureWidth(NodeId node) const { return runs_[by_type_.Owner(node)].width; }
  int64_t WidestFeatures() const { return std::ranges::max(runs_, {}, &NodeRun::width).width; }
  int64_t CountFeatureValues(std::span<const NodeId> nodes) const;
  // Those of some ids that have features, cut so that each range has one part and one type.
  std::vector<Range> WithFeatures(std::span<const Range> ids) const;

  // The stored rows of one of those ranges, if its part is mapped.
  std::span<const std::byte> MappedFeatures(Range ids) const;

  // Not while any other call is under way, or any FeatureRows live.
  void set_cache(FeatureCache cache) { cache_ = std::move(cache); }
  const FeatureCache& cache() const { return cache_; }

  // As Part::Sample.
  Neighbors Sample(std::span<const NodeId> nodes, const SampleOptions& options) const;

  EdgeAnswers Ask(std::span<const EdgeQuery> queries) const;
  Events Recall(std::span<const EventQuery> queries, const EventOptions& options) const;

  // For nodes of one type. It copies no cached row, nor a mapped one that it can use as it is, and
  // fetches each other row once.
  FeatureRows LocateFeatures(std::span<const NodeId> nodes) const;
  // The same without fetching: those addresses are null.
  FeatureRows LocateFeaturesHere(std::span<const NodeId> nodes) const;
  // Fetches those, bit for bit.
  void FetchMissing(std::span<const NodeId> nodes, FeatureRows& rows) const;

  // Writes the rows of nodes that have features one after another. It is quick if nodes of one type
  // come together.
  void CopyFeatures(std::span<const NodeId> nodes, float* to) const;

  // Has each holder work out `queries[holder]`, over the type of node that `like` has. Returns
  // where the sums are, by holder; `out` takes their buffers and counts their bytes.
  std::vector<Array<const float*>> FetchSums(const std::vector<SumQuery>& queries, NodeId like,
                                             Precision wire, FeatureRows& out) const;

  // A copy of a column's values.
  Rows Read(std::span<const NodeId> nodes, std::string_view name) const;

  // The nodes' ids as the user wrote them, or those of their graphs.
  std::vector<std::string> UserIds(std::span<const NodeId> nodes,
                                   std::string_view column = kIdColumn) const;

  Items List(const std::vector<ItemRange>& ranges) const;

 private:
  // The nodes of one part and one type.
  struct NodeRun {
    Range ids;
    int type = 0;
    int64_t width = 0;                  // Of their features.
    const std::byte* mapped = nullptr;  // Where those start; null if they are remote.
  };

  // The share of a question that one request carries.
  struct Request {
    Part* holder;
    std::span<const NodeId> nodes;
    std::span<const int64_t> positions;  // Of those nodes in the question.
  };

  struct Routes {
    Array<NodeId> nodes;
    Array<int64_t> positions;
    std::vector<Request> requests;  // Those for mapped parts come first.
  };

  Routes Route(std::span<const NodeId> nodes, int64_t most_per_request) const;
  // Passes each holder its share of some queries, and returns the answers by request.
  template <class Query, class Send>
  auto Distribute(std::span<const Query> queries, int64_t most, Routes& routes, Send send) const;
  std::vector<Rows> Fetch(const Routes& routes, const Column& column) const;
  int64_t ReadDistinct(std::span<const NodeId> nodes, std::span<const int64_t> positions,
                       FeatureRows& out) const;

  GraphInfo info_;
  PartRanges ranges_;
  PartRanges by_type_;
  std::vector<NodeRun> runs_;                   // As that numbers them.
  std::vector<std::shared_ptr<Part>> holders_;  // Distinct.
  int mapped_holders_ = 0;
  bool paged_ = false;
  std::vector<int> holder_of_part_;
  FeatureCache cache_;
};

}  // namespace mqgnn
