#pragma once

#include "trainer/data/options.h"
#include "trainer/embed/embedding_file.h"
#include "trainer/embed/node_inputs.h"
#include "trainer/embed/slots.h"
#include "trainer/parallel/table/parameter_server.h"

namespace mqgnn {

// A model of `embed` on an open graph: a row of the table for each node, by ordinal, and then one
// for each slot value. Every function but the accessors is a collective.
class Embedding {
 public:
  struct Setup {
    EmbeddingSpec spec;
    SparseRule rule = SparseRule::kNone;
    std::optional<RandomKey> start;  // Without it, fresh rows are zero.
    EmbeddingTable::Streams streams;
    Path output;
    // For a GPU.
    SampleOn sample_on = SampleOn::kHost;
    std::optional<int64_t> slot_bytes;
  };

  // Takes its memory out of the job's. Walks go on `walked`; both must outlive it.
  Embedding(Job& job, const DistGraph& walked, const TableSettings& settings, const Setup& setup);

  const EmbeddingSpec& spec() const { return spec_; }
  const Blueprint& tower() const { return tower_; }
  int64_t tower_size() const {
    return tower_.parameters.empty() ? 0 : tower_.parameters.back().values.end;
  }
  std::span<const NodeId> by_ordinal() const { return by_ordinal_; }
  const WalkGraph& graph() const { return graph_; }
  const WalkGraph& walked() const { return other_graph_ ? *other_graph_ : graph_; }
  const Slots& slots() const { return slots_; }
  ParameterServer& server() { return *server_; }

  // Only the first rank has a file.
  void Save(const EmbeddingState& state, const Path* file);

  // Takes the rows of the keys that this graph shares with the file's, and returns how many it does
  // not. Those stay as they are.
  int64_t Load(const EmbeddingState& state, const EmbeddingFile* file);

  // The vectors of some nodes, which may differ by rank, computed on the host. `weights` are the
  // tower's. Empty fan-outs take all neighbours.
  Array<float> Vectors(std::span<const Ordinal> nodes, std::span<const float> weights,
                       const std::vector<int>& fanouts);

 private:
  void Place(const Setup& setup);
  std::vector<KeyName> NamesOf(std::span<const Key> keys) const;

  Job& job_;
  EmbeddingSpec spec_;
  Blueprint tower_;
  Array<NodeId> by_ordinal_;
  WalkGraph graph_;
  std::optional<WalkGraph> other_graph_;
  Slots slots_;
  std::optional<ParameterServer> server_;
};

}  // namespace mqgnn
