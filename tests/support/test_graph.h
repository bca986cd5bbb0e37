#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "common/graph/dist_graph.h"
#include "common/store/dataset.h"
#include "partition/input_graph.h"

namespace mqgnn {

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

// Node n has features TestFeature(n, column) and label n % 3, and every node trains.
inline constexpr int64_t kTestFeatures = 5;
inline constexpr int64_t kTestClasses = 3;
float TestFeature(int64_t node, int64_t column);

EdgeSet SetOf(const std::vector<Edge>& edges, const std::vector<float>& weights = {});
std::vector<Edge> RandomEdges(int64_t nodes, int64_t count, int64_t seed);

// A directed graph, cut by hash and written by the real writer.
class TestGraph {
 public:
  TestGraph(int64_t nodes, const std::vector<Edge>& edges, int parts);

  const Dataset& dataset() const { return dataset_; }
  const DistGraph& mapped() const { return mapped_; }

  std::vector<NodeId> NodesAt(const std::vector<int64_t>& ordinals) const;
  std::vector<NodeId> AllNodes() const { return by_ordinal_; }
  std::vector<int64_t> OrdinalsOf(std::span<const NodeId> nodes) const;

 private:
  TemporaryFolder folder_;
  Dataset dataset_;
  DistGraph mapped_;
  std::vector<NodeId> by_ordinal_;
};

template <class T>
std::vector<T> ToVector(const Array<T>& values) {
  return {values.begin(), values.end()};
}

std::vector<float> RandomValues(int64_t count, int64_t seed);  // In [-1, 1).

// Matches a function that throws `Kind` with `text` in its message.
template <class Kind = Error>
auto FailsWith(const std::string& text) {
  return testing::ThrowsMessage<Kind>(testing::HasSubstr(text));
}

}  // namespace mqgnn
