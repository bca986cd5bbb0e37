#pragma once

#include <string>
#include <vector>

#include "common/base/random.h"
#include "common/sampling/sampler.h"
#include "trainer/data/model_input.h"
#include "trainer/model/layer.h"

namespace mqgnn {

// What turns the last layer's rows into outputs. The values are stored in files.
enum class Head : uint8_t {
  kNone = 0,
  kDot = 1,  // This and the next score a link, from the product of its ends' rows.
  kMlp = 2,
  kMeanPool = 3,  // This and the next classify a graph, by a linear layer on its pooled rows.
  kSumPool = 4,
  kPair = 5,     // An MLP on an ordered pair's rows, and on what is known of the pair.
  kComplex = 6,  // This and the next weigh the product by a learned row for the link's relation.
  kDistMult = 7,
};

// How a link is set against its negatives. The values are stored in files.
enum class LinkLoss : uint8_t { kSigmoid = 0, kSoftmax = 1, kBpr = 2 };

// Whether a link's score is the dot product of one end's row with something made of the other's.
constexpr bool IsBilinear(Head head) {
  return head == Head::kDot || head == Head::kComplex || head == Head::kDistMult;
}

// That of number `at` in the flat buffer.
inline float InitialValue(const Parameter& parameter, RandomKey key, int64_t at) {
  return parameter.initial_center +
         parameter.initial_bound * static_cast<float>(2 * key.Uniform(at) - 1);
}

std::vector<float> InitialValues(const std::vector<Parameter>& parameters, RandomKey key);

// Columns of a weight that meet the features.
struct InputFactor {
  int weight = 0;
  int64_t first_column = 0;
};

// A model laid out. Indices into `parameters` follow the order of the flat buffer.
struct Blueprint {
  std::vector<Parameter> parameters;
  std::vector<int>
      first_of_input;  // By node type: its embeddings, or its weight and then its bias.
  std::vector<std::vector<Operation>> layers;  // Input layer first, as is the next.
  std::vector<LayerShape> shapes;
  std::vector<Operation> pair_head;        // For Head::kPair.
  int first_of_head = 0;                   // Weights and biases in turn.
  bool learns_inputs = false;              // Whether the first layer's rows need a gradient.
  std::vector<InputFactor> input_factors;  // If any, the first layer starts from their products.
};

// A model's architecture. It holds no weights and needs no LibTorch.
struct ModelSpec {
  std::string name;
  int64_t layers = 0;
  int64_t features = 0;  // 0 if there are `inputs`.
  int64_t hidden = 0;
  int64_t classes = 0;  // The number of outputs: 1 for a number or a link.
  int64_t heads = 1;    // Of each layer that is `hidden` wide.
  bool residual = false;
  bool layer_norm = false;
  bool binary = false;
  Head head = Head::kNone;
  LabelKind label_kind = LabelKind::kClass;  // A link has one of several.
  // With several node types, or without features: how each type gets rows that are `hidden` wide.
  std::vector<NodeInput> inputs;
  std::vector<Relation> relations;  // Empty if all edges are treated alike.
  bool timed = false;               // Whether it sees each example's graph as of its time.
  bool labels_edges = false;        // Or else a pair's output says whether it is a link.
  int64_t edge_features = 0;        // Of a block, for each edge.
  int64_t summary = 0;              // What a destination is told of its edges.
  int64_t own_features = 0;         // This and the next: what Head::kPair is told of a pair.
  int64_t pair_history = 0;
  std::vector<std::string> link_relations;  // Empty if the links are all of one kind.

  bool operator==(const ModelSpec&) const = default;

  const ModelKind& kind() const;  // Throws for an unknown name.
  bool takes_pairs() const { return head != Head::kNone && !pools(); }
  bool scores_links() const { return takes_pairs() && !labels_edges; }
  bool has_relation_rows() const { return head == Head::kComplex || head == Head::kDistMult; }
  // Whether it has learned rows on a timed graph, and a target's Trend is added to its scores.
  bool follows_trends() const { return timed && !kind().reads_edges; }
  int64_t vector_width() const { return hidden + (follows_trends() ? 1 : 0); }
  bool pools() const { return head == Head::kMeanPool || head == Head::kSumPool; }
  int64_t learned_rows() const;  // The nodes without features.
  bool NeedsSourceDegrees() const { return kind().rule == AggregationRule::kSymmetric; }

  // For one read from a file: throws unless its parameters can be counted without overflow.
  void RequirePlausible(int64_t most_tensors) const;

  Blueprint LayOut() const;
  std::vector<Parameter> Parameters() const { return LayOut().parameters; }
  std::vector<float> InitialWeights(RandomKey key) const {
    return InitialValues(Parameters(), key);
  }
};

// The edges that a model's training drew from, where those are not all. It is shown no others. On
// a timed graph, it is always shown as many as in training.
struct Reach {
  // By hop, and then by relation if there are any: the most that are drawn, or -1 for no limit.
  std::vector<std::vector<int>> fanouts;
  bool by_weight = false;
};

// What a model takes from its training, other than by learning.
struct Calibration {
  double label_mean = 0;  // An output o stands for the number mean + scale x o.
  double label_scale = 1;
  // For a binary model on float features: each one's mean and standard deviation in turn.
  std::vector<float> feature_scaling;
  Reach reach;
  History history;
  bool weighted = false;  // Whether its layers weigh edges by their stored weights.
  LinkLoss link_loss = LinkLoss::kSigmoid;  // Only that one makes a link's score a probability.
  float penalty = 0;                        // On the cubes of a link's factors.
  std::vector<uint64_t> learned;            // As ListedExamples has it.
};

}  // namespace mqgnn
