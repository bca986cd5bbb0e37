// The layers beside plain GraphSAGE and GCN. tests/cluster/test_layers.py holds each to a dense
// reference.

#include <cmath>
#include <numeric>

#include "common/base/kinds.h"
#include "common/sampling/neighbor_sampler.h"
#include "tests/support/matrices.h"
#include "tests/support/thread_communicator.h"
#include "trainer/commands/checks/memory_graph.h"
#include "trainer/commands/training_checks.h"
#include "trainer/data/row_source.h"
#include "trainer/infer/layerwise.h"
#include "trainer/model/runner/runner.h"
#include "trainer/model/runner/runtime.h"

namespace mqgnn {

ModelKind SpreadKind();
SamplerKind OuterLaborKind();

namespace {

constexpr int64_t kGraphNodes = 40;  // The last four are isolated.
constexpr int64_t kHiddenWidth = 8;

class Layers : public testing::Test {
 protected:
  Layers() { ConfigureCompute(2); }

  std::vector<float> Outputs(const Model& model, const Seeds& seeds, int64_t memory) const {
    const std::vector<float> weights =
        RandomValues(model.blueprint().parameters.back().values.end, 1);
    std::vector<float> all;
    InferOutputs(graph_.mapped(), model, weights, seeds, {.memory = memory},
                 [&](Range, MatrixView<const float> rows) {
                   all.insert(all.end(), rows.data, rows.data + rows.rows * rows.columns);
                 });
    return all;
  }

  void ExpectTheSameInAnyMemory(const Model& model, const Seeds& seeds) const {
    const std::vector<float> expected = Outputs(model, seeds, INT64_MAX);
    ASSERT_EQ(expected.size(), seeds.count * model.spec().classes);
    for (const int64_t memory : {12'000, 2'000}) {
      EXPECT_THAT(Outputs(model, seeds, memory),
                  testing::Pointwise(testing::FloatNear(2e-4), expected))
          << model.spec().name;
    }
  }

  TestGraph graph_{kGraphNodes, RandomEdges(kGraphNodes - 4, 200, 2), 3};
  Calibration unscaled_{.feature_scaling = {0, 1, 0, 1, 0, 1, 0, 1, 0, 1}};
};

TEST_F(Layers, InferenceIsExactHoweverLittleMemoryItHas) {
  const Seeds all{.count = kGraphNodes, .nodes = Array<NodeId>::CopyOf(graph_.AllNodes())};
  for (const std::string name : {"sage", "sage-max", "gcn", "gin", "gat", "gatv2", "transformer"}) {
    ExpectTheSameInAnyMemory(
        Model({name, 2, kTestFeatures, kHiddenWidth, kTestClasses, 2, true, true}), all);
  }
  ExpectTheSameInAnyMemory(Model({.name = "gcn",
                                  .layers = 2,
                                  .features = kTestFeatures,
                                  .hidden = kHiddenWidth,
                                  .classes = kTestClasses,
                                  .binary = true},
                                 unscaled_),
                           all);
  ExpectTheSameInAnyMemory(Model({.name = "gat",
                                  .layers = 2,
                                  .hidden = kHiddenWidth,
                                  .classes = kTestClasses,
                                  .inputs = {{.nodes = kGraphNodes}}}),
                           all);
  const Seeds links{.count = kGraphNodes / 2,
                    .nodes = Array<NodeId>::CopyOf(graph_.AllNodes()),
                    .readout = Identity(kGraphNodes)};
  ExpectTheSameInAnyMemory(Model({.name = "gcn",
                                  .layers = 2,
                                  .features = kTestFeatures,
                                  .hidden = kHiddenWidth,
                                  .classes = 1,
                                  .head = Head::kMlp}),
                           links);
}

Dense Shape(std::span<const float> values, size_t rows) {
  Dense out;
  for (size_t at = 0, width = values.size() / rows; at < values.size(); at += width) {
    out.emplace_back(values.begin() + at, values.begin() + at + width);
  }
  return out;
}

template <class Value>
Dense Table(size_t rows, size_t columns, Value value) {
  Dense out(rows, std::vector<double>(columns));
  for (size_t at = 0; at < rows * columns; ++at)
    out[at / columns][at % columns] = value(at / columns, at % columns);
  return out;
}

Dense Flip(const Dense& a) {
  return Table(a[0].size(), a.size(), [&](size_t i, size_t j) { return a[j][i]; });
}

Dense Times(const Dense& a, const Dense& b) {
  return Table(a.size(), b[0].size(), [&](size_t i, size_t j) {
    double sum = 0;
    for (size_t k = 0; k < b.size(); ++k) sum += a[i][k] * b[k][j];
    return sum;
  });
}

// One layer of Bi-GCN from its formulas, in doubles.
struct BinaryReference {
  static double Sign(double x) { return x < 0 ? -1 : 1; }
  static double Size(const std::vector<double>& row) {
    return std::transform_reduce(row.begin(), row.end(), 0.0, std::plus(),
                                 [](double x) { return std::abs(x); }) /
           row.size();
  }
  static Dense Binarise(const Dense& a, const Dense* mask) {
    return Table(a.size(), a[0].size(), [&](size_t i, size_t j) {
      return Size(a[i]) * Sign(a[i][j]) * (mask ? (*mask)[i][j] : 1);
    });
  }

  Dense Forward() const {
    const Dense z = Times(Binarise(input, &mask), Flip(Binarise(weight, nullptr)));
    return Times(mixing, Table(z.size(), bias.size(),
                               [&](size_t i, size_t j) { return z[i][j] + bias[j]; }));
  }

  // Appends the weight's and the bias's gradients, and returns the input's.
  Dense Backward(const Dense& upstream, std::vector<double>& gradient) const {
    const Dense dz = Times(Flip(mixing), upstream);
    const Dense g = Times(Flip(dz), Binarise(input, &mask));
    for (size_t j = 0; j < weight.size(); ++j) {
      double along = 0;
      for (size_t k = 0; k < g[j].size(); ++k) along += g[j][k] * Sign(weight[j][k]) / g[j].size();
      for (size_t k = 0; k < g[j].size(); ++k) {
        gradient.push_back((std::abs(weight[j][k]) <= 1 ? Size(weight[j]) * g[j][k] : 0) +
                           Sign(weight[j][k]) * along);
      }
    }
    for (const auto& column : Flip(dz))
      gradient.push_back(std::reduce(column.begin(), column.end()));
    const Dense through = Times(dz, Binarise(weight, nullptr));
    return Table(input.size(), input[0].size(), [&](size_t i, size_t k) {
      return std::abs(input[i][k]) <= 1 ? through[i][k] * mask[i][k] : 0;
    });
  }

  Dense mixing;
  Dense input;
  Dense mask;
  Dense weight;
  std::span<const float> bias;
};

TEST_F(Layers, BinaryGradientsFollowBiGcnsFormulasUnderDropout) {
  const Model model({.name = "gcn",
                     .layers = 2,
                     .features = kTestFeatures,
                     .hidden = kHiddenWidth,
                     .classes = 1,
                     .binary = true,
                     .label_kind = LabelKind::kNumber},
                    unscaled_);
  std::vector<float> weights = RandomValues(model.blueprint().parameters.back().values.end, 3);
  for (float& weight : weights) weight *= 1.3F;  // Some past 1, as are some hidden values.
  Batch batch{.targets = {.values = Array<float>(kGraphNodes, 0), .global_count = kGraphNodes},
              .dropout_key = {7}};
  batch.blocks = NeighborSampler(graph_.mapped(), {.fanouts = {-1, -1},
                                                   .source_degrees = true,
                                                   .input_rows = SourceRows::kDistinct})
                     .Sample(graph_.AllNodes(), {});
  batch.aggregations = PlanAggregations(batch.blocks, model.shapes());
  batch.inputs = RowSource(graph_.mapped(), model.input_plan()).Load(batch.blocks[0].nodes);
  std::vector<float> gradient(weights.size());
  float loss = 0;
  Runner(model, HostStream(),
         {.mode = {.dropout = 0.25},
          .dropout_key = batch.dropout_key,
          .weights = weights,
          .output = StepOutput{gradient, &loss}})
      .Train(batch);

  const auto parameter = [&](int at) {
    const Range values = model.blueprint().parameters[at].values;
    return std::span(weights).subspan(values.begin, values.size());
  };
  const BinaryReference first{ToDense(batch.aggregations[0].forward),
                              Table(kGraphNodes, kTestFeatures, TestFeature),
                              Dense(kGraphNodes, std::vector(kTestFeatures, 1.0)),
                              Shape(parameter(0), kHiddenWidth), parameter(1)};
  const BinaryReference second{
      first.mixing, first.Forward(),
      Shape(DropoutFactors({0.25, batch.dropout_key.With(0), Ordinals(kGraphNodes)}, kHiddenWidth),
            kGraphNodes),
      Shape(parameter(2), 1), parameter(3)};
  const Dense outputs = second.Forward();
  EXPECT_NEAR(loss, Times(Flip(outputs), outputs)[0][0] / kGraphNodes, 1e-5);
  std::vector<double> expected;
  std::vector<double> upper;
  first.Backward(
      second.Backward(
          Table(kGraphNodes, 1, [&](size_t i, size_t) { return 2 * outputs[i][0] / kGraphNodes; }),
          upper),
      expected);
  expected.insert(expected.end(), upper.begin(), upper.end());
  EXPECT_THAT(gradient, testing::Pointwise(testing::FloatNear(1e-5), expected));
}

TEST_F(Layers, AnIllFormedOneIsRefusedWithItsMistake) {
  std::vector<Parameter> parameters;
  Layer layer({.inputs = 3, .outputs = 3, .rule = AggregationRule::kMean}, {}, "layers.0.",
              parameters);
  const Layer::Value own = layer.Own(layer.input());
  EXPECT_THAT([&] { layer.Add(own, layer.input()); }, FailsWith("do not mix"));
  EXPECT_THAT([&] { layer.Aggregate(own); }, FailsWith("only rows of the sources"));
  EXPECT_THAT([&] { layer.Finish(layer.Join(own, own)); }, FailsWith("outputs()"));
}

TEST_F(Layers, TheExamplesOfTheManualTrain) {
  ModelKinds().push_back(SpreadKind());
  SamplerKinds().push_back(OuterLaborKind());
  TrainOptions options = BriefOptions();
  options.model.name = "spread";
  options.sampling.sampler = "outer-labor";
  options.run.steps = 150;
  options.model.dropout = 0;
  const BriefRun run =
      TrainBriefly(*MakeThreadCommunicators(1)[0], {.local_ranks = {0}, .memory = int64_t{1} << 30},
                   MakeMemoryGraph({}), options);
  const auto sum = [&](int first) {
    return std::reduce(&run.losses[first], &run.losses[first + 10]);
  };
  EXPECT_LT(sum(135), 0.9 * sum(0));
  ExpectTheSameInAnyMemory(
      Model({"spread", 2, kTestFeatures, kHiddenWidth, kTestClasses}),
      {.count = kGraphNodes, .nodes = Array<NodeId>::CopyOf(graph_.AllNodes())});
}

}  // namespace
}  // namespace mqgnn
