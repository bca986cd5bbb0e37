#pragma once

#include "partition/readers/node_columns.h"

namespace mqgnn {

// Reads all files of one type of node, in two steps, between which its edges are read. The
// arguments must outlive it.
class NodeFiles {
 public:
  // Reads those that say which nodes there are: the table, and any with a row for each node.
  NodeFiles(const NodeSpec& spec, Reading& reading, NodeSet& nodes);

  // Whether all files that counted the nodes may have counted a heading.
  bool may_have_counted_heading() const { return !nodes_.doubt.empty() && !counted_surely_; }

  // Reads those that name nodes.
  void ReadById();

  bool has_named_times() const { return tables_.has_named_times; }

 private:
  bool HasHeading(const std::string& source);
  FeatureBlock ReadFeatureRows();
  std::vector<int64_t> ReadGraphSizes();
  void ReadLabelRows(const std::vector<int64_t>& sizes);
  bool HasJsonFeatures() const;

  const NodeSpec& spec_;
  Reading& reading_;
  NodeSet& nodes_;
  NodeTables tables_;
  bool counted_surely_ = false;
};

}  // namespace mqgnn
