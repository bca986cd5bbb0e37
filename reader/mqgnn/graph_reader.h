#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace mqgnn {

// Reads a dataset, or the graph servers that hold one, from your own C++ program.
//
// A node is its position in the input, from 0; with several types, each type's follow the last
// one's. Failures are std::runtime_error, with a message for the user. Safe to call from many
// threads. It keeps 8 bytes for each node.
class __attribute__((visibility("default"))) GraphReader {
 public:
  // Those of node i are sources[offsets[i]] up to sources[offsets[i + 1]].
  struct InEdges {
    std::vector<int64_t> offsets;
    std::vector<int64_t> sources;
  };

  // `graph` is a folder, or server addresses joined by commas. Keys come from MQGNN_KEY and
  // MQGNN_SERVER_KEY. The time-out bounds a server's silence.
  explicit GraphReader(const std::string& graph, double timeout_seconds = 60);

  int64_t nodes() const;
  int64_t edges() const;
  int64_t feature_width() const;  // 0 without features, with several node types, or if packed.

  // As the user wrote them.
  std::vector<std::string> Ids(const std::vector<int64_t>& nodes) const;

  // All, or a uniform sample of up to `fanout` for each node, which depends only on it and `seed`.
  InEdges Neighbors(const std::vector<int64_t>& nodes, int fanout = -1, int64_t seed = 0) const;

  // feature_width() values for each node in turn.
  std::vector<float> Features(const std::vector<int64_t>& nodes) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace mqgnn
