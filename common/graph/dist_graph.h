#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/graph/part.h"

namespace mqgnn {

// Where the feature rows of some nodes are, in the order asked: in a mapped part, or in one of the
// `received` buffers. Valid for as long as this and the graph live.
struct FeatureRows {
  Array<const float*> addresses;
  std::vector<Rows> received;
  int64_t remote_bytes = 0;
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
  bool all_mapped() const;

  // As Part::Sample.
  Neighbors Sample(std::span<const NodeId> nodes, const SampleOptions& options) const;

  // Copies no mapped row, and fetches each distinct remote row once. If the remote rows take more
  // than `max_bytes`, it throws before it fetches any.
  FeatureRows LocateFeatures(std::span<const NodeId> nodes, int64_t max_bytes = INT64_MAX) const;

  // A copy of a column's values.
  Rows Read(std::span<const NodeId> nodes, std::string_view name) const;

  // The nodes' ids as the user wrote them.
  std::vector<std::string> UserIds(std::span<const NodeId> nodes) const;

  Items List(const std::vector<ItemRange>& ranges) const;

 private:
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
  std::vector<Rows> Fetch(const Routes& routes, const Column& column) const;

  GraphInfo info_;
  PartRanges ranges_;
  std::vector<std::shared_ptr<Part>> holders_;  // Distinct.
  std::vector<int> holder_of_part_;
  std::vector<const float*> mapped_features_;  // By part; null if remote.
};

}  // namespace mqgnn
