#pragma once

#include <numeric>

#include "common/graph/sample_options.h"
#include "common/kernels/aggregation.h"
#include "common/sampling/sampler.h"
#include "trainer/data/batch_plan.h"

namespace mqgnn {

// The nodes that all links of a step are ranked against. A link asks for its target, and with two
// `sides` also for its source: first all links for the one, and then all for the other. Each such
// question has a row of scores, with its answer in column 0 and then the rivals.
struct Rivals {
  Aggregation picks;        // From the seeds' nodes. Empty if there are none.
  Array<int64_t> excluded;  // For each question, two columns that do not count; 0 for none.
  Array<int64_t> spans;     // For each, the first column that fits its type, and the end. Or empty.
  int sides = 1;
  float share = 1;  // Of all nodes that might have been drawn.
};

// Some examples, which are nodes, links or graphs, and the nodes that must be computed for them.
struct Seeds {
  int64_t count = 0;
  Array<NodeId> nodes;  // Distinct, unless they have times.
  // From those nodes: a row for each end of a link, or for each graph. Empty for nodes.
  SparseMatrix readout;
  Array<int64_t> labels;  // By example, if each has one class.
  // The outputs wanted of each, with NaN for one that is not known. With labels: each one's weight,
  // or empty if all are 1.
  Array<float> targets;
  Array<float> shifts;  // Added to each link's logit in the loss, unless it is empty.

  int64_t global_count = 0;  // In a step: on all ranks together.
  HiddenEdges hidden;
  Array<double> times;     // On a timed graph: as of when each of the nodes is seen.
  Array<Row> pairs;        // There, the readout's rows once more if the examples are pairs.
  Array<float> features;   // A row for each edge that is to be labelled, if it has its own.
  SparseMatrix relations;  // Picks that of each link, if they have any.
  int64_t group = 1;       // So many consecutive pairs are a link and its own negatives.
  Rivals rivals;
  Array<int64_t> salts;  // For a placed draw: that of each node's Occasion.

  BatchKeys KeysAt(RandomKey step, RandomKey epoch) const {
    return {step, epoch, hidden, times, pairs, features};
  }
};

// With a time for each, or with none if the graph has none.
Seeds SeedsOfNodes(std::span<const NodeId> nodes, std::span<const double> times);

// The seeds of some pairs, each given by two consecutive `ends`, and on a timed graph by a time.
Seeds SeedsOfPairs(std::span<const NodeId> ends, std::span<const double> times = {});

// Makes them the rivals of some pairs, whose nodes are distinct.
void AddRivals(Seeds& pairs, std::span<const NodeId> rivals);

// Some of the examples, each once, without what is wanted of them.
Seeds PickExamples(const Seeds& seeds, std::span<const int64_t> examples);
Seeds PickExamples(const Seeds& seeds, Range examples);

// One rank's share of the training examples. Safe to call from many threads.
class Examples {
 public:
  using Items = BatchPlan::Items;

  virtual ~Examples() = default;

  virtual Items items() const = 0;
  // Roughly what it holds: for each item a node, an index, a label, and its place in two shuffles.
  virtual int64_t bytes() const { return 56 * std::ssize(items().indices); }
  virtual Seeds Take(const BatchPlan::Step& step) const = 0;
};

// A step that takes all of this rank's items, with the keys of `keys`.
inline BatchPlan::Step EveryItem(const Examples::Items& items, BatchPlan::Step keys = {}) {
  keys.items.resize(items.indices.size());
  std::iota(keys.items.begin(), keys.items.end(), 0);
  keys.global_size = items.total;
  return keys;
}

}  // namespace mqgnn
