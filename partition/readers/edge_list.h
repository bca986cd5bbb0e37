#pragma once

#include <memory>
#include <string>

#include "partition/readers/node_set.h"
#include "partition/readers/sparse_input.h"

namespace mqgnn {

// The edges of one type, on disk. Each end is numbered within its own node type.
class EdgeList {
 public:
  explicit EdgeList(const Path& folder)
      : edges_(std::make_shared<Spool>(folder)), weights_(std::make_shared<Spool>(folder)) {}

  // Without weights, each is 1.
  void Append(std::span<const Edge> edges, std::span<const float> weights);
  void Append(std::span<const SparseEntry> entries);  // Each from its row to its column.

  int64_t count() const { return edges_->size() / int64_t{sizeof(Edge)}; }

  // `first` has the number that the first node of each end's type gets. It is weighted unless all
  // weights are 1.
  EdgeSet AsSet(Edge first) const;

 private:
  std::shared_ptr<Spool> edges_;
  std::shared_ptr<Spool> weights_;  // Empty until a weight is not 1.
};

// Treats the ids that a file names, and no node has, as --unknown-nodes says.
class UnknownNodes {
 public:
  // The file holds `noun`s.
  UnknownNodes(const ReadOptions& options, std::string noun)
      : action_(options.unknown_nodes), noun_(std::move(noun)) {}

  // kNoVertex if it stays unknown. Then call Skip.
  Vertex Find(NodeSet& nodes, std::string_view id, const std::function<std::string()>& where);
  void Skip() { ++skipped_; }

  // Reports what was dropped or added, or throws.
  void Finish() const;

 private:
  std::string action_;
  std::string noun_;
  std::string first_;
  int64_t skipped_ = 0;
  int64_t added_ = 0;
};

}  // namespace mqgnn
