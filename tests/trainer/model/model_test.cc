#include <cmath>
#include <numeric>

#include "common/graph/mapped_part.h"
#include "common/sampling/neighbor_sampler.h"
#include "tests/support/matrices.h"
#include "trainer/data/row_source.h"
#include "trainer/infer/layerwise.h"
#include "trainer/model/runner/runner.h"
#include "trainer/model/runner/runtime.h"

namespace mqgnn {
namespace {

using Matrix = std::vector<std::vector<double>>;

constexpr int64_t kNodes = 24;  // The last four are isolated.
constexpr int64_t kHidden = 9;
constexpr int64_t kLayers = 3;

// Whole-graph GraphSAGE and GCN from their definitions, on a dense adjacency matrix, in doubles.
class DenseReference {
 public:
  DenseReference(const std::vector<Edge>& edges, bool gcn)
      : gcn_(gcn), mixing_(kNodes, std::vector<double>(kNodes)) {
    for (const auto [source, target] : edges) mixing_[target][source] = source == target ? 0 : 1;
    std::vector<double> degrees;
    for (const auto& row : mixing_) degrees.push_back(std::reduce(row.begin(), row.end()));
    for (int v = 0; v < kNodes; ++v) {
      if (gcn) mixing_[v][v] = 1;
      for (int u = 0; u < kNodes; ++u) {
        mixing_[v][u] /=
            gcn ? std::sqrt((degrees[v] + 1) * (degrees[u] + 1)) : std::max(degrees[v], 1.0);
      }
    }
  }

  // `masks[layer]` multiplies that layer's activations, if given.
  Matrix Logits(std::span<const double> weights,
                const std::vector<std::vector<float>>& masks) const {
    Matrix rows(kNodes);
    for (int v = 0; v < kNodes; ++v) {
      for (int c = 0; c < kTestFeatures; ++c) rows[v].push_back(TestFeature(v, c));
    }
    for (int layer = 0; layer + 1 < kLayers; ++layer) {
      rows = Layer(rows, kHidden, weights);
      for (int i = 0; i < kNodes * kHidden; ++i) {
        double& value = rows[i / kHidden][i % kHidden];
        value = std::max(value, 0.0) * (masks.empty() ? 1 : masks[layer][i]);
      }
    }
    return Layer(rows, kTestClasses, weights);
  }

 private:
  // Consumes its parameters from the front of `weights`.
  Matrix Layer(const Matrix& input, size_t outputs, std::span<const double>& weights) const {
    const size_t width = input[0].size() * (gcn_ ? 1 : 2);
    Matrix out(kNodes);
    for (int v = 0; v < kNodes; ++v) {
      std::vector<double> terms = gcn_ ? std::vector<double>() : input[v];
      for (size_t c = 0; c < input[0].size(); ++c) {
        terms.push_back(0);
        for (int u = 0; u < kNodes; ++u) terms.back() += mixing_[v][u] * input[u][c];
      }
      for (size_t o = 0; o < outputs; ++o) {
        out[v].push_back(std::inner_product(terms.begin(), terms.end(), &weights[o * width],
                                            weights[outputs * width + o]));
      }
    }
    weights = weights.subspan(outputs * (width + 1));
    return out;
  }

  bool gcn_;
  Matrix mixing_;
};

class Models : public testing::TestWithParam<std::string> {
 protected:
  Models() { ConfigureCompute(2); }

  Batch MakeBatch(const std::vector<int64_t>& seeds) const {
    Batch batch{// As if other ranks had the rest of ten.
                .targets = {.labels = Array<int64_t>(std::ssize(seeds)), .global_count = 10},
                .dropout_key = RandomKey{3}};
    std::ranges::transform(seeds, batch.targets.labels.begin(),
                           [](int64_t v) { return v % kTestClasses; });
    batch.blocks =
        NeighborSampler(graph_.mapped(), {.fanouts = {-1, -1, -1}, .source_degrees = true})
            .Sample(graph_.NodesAt(seeds), {});
    batch.aggregations = PlanAggregations(batch.blocks, model_.shapes());
    batch.inputs = RowSource(graph_.mapped(), model_.input_plan()).Load(batch.blocks[0].nodes);
    return batch;
  }

  static std::vector<std::vector<float>> Masks(RandomKey key, float rate) {
    std::vector<std::vector<float>> masks(kLayers);
    for (int layer = 0; layer < kLayers; ++layer) {
      masks[layer] = DropoutFactors({rate, key.With(layer), Ordinals(kNodes)}, kHidden);
    }
    return masks;
  }

  // The loss against the reference's, and the gradient against its central differences.
  void ExpectReferenceGradient(const std::vector<int64_t>& seeds) const {
    const Batch batch = MakeBatch(seeds);
    const auto masks = Masks(batch.dropout_key, 0.25);
    const auto loss_with = [&](size_t index, double change) {
      std::vector<double> weights(weights_.begin(), weights_.end());
      weights[index] += change;
      const Matrix logits = reference_.Logits(weights, masks);
      double loss = 0;
      for (const int64_t v : seeds) {
        double total = 0;
        for (const double logit : logits[v]) total += std::exp(logit);
        loss += std::log(total) - logits[v][v % kTestClasses];
      }
      return loss / 10;
    };
    std::vector<float> gradient(weights_.size(), NAN);
    float loss = NAN;
    Runner(model_, HostStream(),
           {.mode = {.dropout = 0.25},
            .dropout_key = batch.dropout_key,
            .weights = weights_,
            .output = StepOutput{gradient, &loss}})
        .Train(batch);
    EXPECT_NEAR(loss, loss_with(0, 0), 1e-5);
    for (size_t i = 0; i < weights_.size(); ++i) {
      ASSERT_NEAR(gradient[i], (loss_with(i, 1e-6) - loss_with(i, -1e-6)) / 2e-6, 1e-5) << i;
    }
  }

  std::vector<Edge> edges_ = RandomEdges(kNodes - 4, 60, 2);
  TestGraph graph_{kNodes, edges_, 3};
  DenseReference reference_{edges_, GetParam() == "gcn"};
  Model model_{{GetParam(), kLayers, kTestFeatures, kHidden, kTestClasses}};
  std::vector<float> weights_ = RandomValues(model_.spec().Parameters().back().values.end, 4);
};

TEST_P(Models, LossAndGradientMatchTheDenseReference) {
  ExpectReferenceGradient({3, 17, 8, 23, 0, 10});
}

TEST_P(Models, ABatchOfOnlyIsolatedNodesKeepsItsSeeds) { ExpectReferenceGradient({23, 21, 22}); }

TEST_P(Models, ARankWithoutSeedsAddsZeros) {
  std::vector<float> gradient(weights_.size(), NAN);
  float loss = NAN;
  Runner(model_, HostStream(), {.weights = weights_, .output = StepOutput{gradient, &loss}})
      .Train({});
  EXPECT_EQ(loss, 0);
  EXPECT_THAT(gradient, testing::Each(0));
}

TEST_P(Models, InferenceIsExactHoweverLittleMemoryItHas) {
  const Matrix expected =
      reference_.Logits(std::vector<double>(weights_.begin(), weights_.end()), {});
  for (const int64_t memory : {INT64_MAX, 4000L, 2000L, 600L}) {
    int64_t next = 0;
    const auto compare = [&](Range positions, MatrixView<const float> logits) {
      EXPECT_EQ(positions.begin, std::exchange(next, positions.end));
      for (int64_t i = 0; i < logits.rows * kTestClasses; ++i) {
        EXPECT_NEAR(logits.data[i], expected[positions.begin + i / kTestClasses][i % kTestClasses],
                    1e-4);
      }
    };
    Infer(graph_.mapped(), model_, weights_, graph_.AllNodes(), {.memory = memory}, compare);
    EXPECT_EQ(next, kNodes);
  }
}

TEST_P(Models, InferenceRepeatsNoLayerWhileItsRowsFitThoughItsEdgesDoNot) {
  struct CountingPart : MappedPart {
    using MappedPart::MappedPart;
    std::future<Neighbors> Sample(std::span<const NodeId> nodes,
                                  const SampleOptions& options) override {
      drawn += options.fanout == 0 ? 0 : std::ssize(nodes);
      return MappedPart::Sample(nodes, options);
    }
    int64_t drawn = 0;
  };
  const Dataset& dataset = graph_.dataset();
  const auto part = std::make_shared<CountingPart>(dataset.info(), dataset.Map(dataset.AllParts()));
  int runs = 0;
  Infer(DistGraph(dataset.info(), {part, part, part}), model_, weights_, graph_.AllNodes(),
        {.memory = 4000}, [&](Range, MatrixView<const float>) { ++runs; });
  EXPECT_GT(runs, 5);
  EXPECT_LE(part->drawn, 2 * kLayers * kNodes);  // Once to find the sources, once to sum them.
}

INSTANTIATE_TEST_SUITE_P(All, Models, testing::Values("sage", "gcn"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace mqgnn
