#include <numeric>

#include "common/base/log.h"
#include "tests/support/gpus.h"
#include "tests/support/test_graph.h"
#include "trainer/commands/checks/memory_graph.h"
#include "trainer/commands/training_checks.h"
#include "trainer/embed/learner.h"

namespace mqgnn {
namespace {

TEST(GpuEmbedding, EveryPartGivesWhatTheHostGives) {
  const emulation::Scope scope({.delay = kLongDelay});
  const EmulatedGpu gpu;
  for (const Check& check : EmbeddingChecks(*gpu.stream))
    EXPECT_NO_THROW(check.run()) << check.name;
}

TEST(GpuEmbedding, APassCopiesOnlyItsSizesItsKeysAndItsLossesToTheHost) {
  const emulation::Scope scope({.delay = kLongDelay});
  SetLogLevel(LogLevel::kError);
  const std::unique_ptr<Communicator> alone = MakeLoneCommunicator();
  Job job{*alone, ShareHost(*alone, {.device = JobOptions::Processor::kCuda}), MakeMemoryGraph({})};
  const std::unique_ptr<Stream> preparing = job.resources.gpu->device->NewStream(false);
  EmbedOptions options{
      .length = 4, .window = 2, .model = "sage", .dim = 4, .fanout = {2}, .batch_size = 16};
  options.table.pass_keys = 400;
  Embedding embedding(job, job.graph, options.table,
                      {options.Spec(job.graph.info()),
                       SparseRule::kAdagrad,
                       RandomKey{1},
                       {job.gradients().stream(), *preparing},
                       ".",
                       SampleOn::kDevice});
  const WalkBatches batches(job, embedding, options, 1 << 30);
  std::vector<float> tower = RandomValues(embedding.tower_size(), 1);
  tower.resize(3 * tower.size());
  Learner learner(job, embedding, options, tower, 0);
  Passes passes({job, batches, embedding.server(), *preparing, {0, 5}, options, 1 << 30});

  const int64_t before = emulation::Count().bytes_to_host;
  passes.Prepare(5);
  const WalkPass pass = passes.Begin();
  ASSERT_EQ(pass.steps.size(), 5);
  const int64_t prepared = emulation::Count().bytes_to_host;
  EXPECT_LE(prepared - before, 12 * pass.keys + 5L * 8 * 8);
  for (const auto [loss, pairs] : learner.Train(pass)) EXPECT_GT(loss * pairs, 0);
  EXPECT_EQ(emulation::Count().bytes_to_host - prepared, 5 * sizeof(PairSums));
}

// The encoder's output, weighed by noise, as a function of the rows and the tower's weights.
class Towers : public testing::TestWithParam<const char*> {};

TEST_P(Towers, GradientsMatchDifferences) {
  const DistGraph stored = MakeMemoryGraph({.nodes = 40, .mean_degree = 3});
  const WalkGraph graph(stored);
  const std::vector<int64_t> starts(40, 0);
  const std::vector<uint32_t> words = {3, 2, 1, 0, 2, 1, 2};
  const EmbeddingSpec spec{.model = GetParam(),
                           .dim = 4,
                           .normalize = true,
                           .layers = 2,
                           .heads = 2,
                           .alpha = 0.3,
                           .edge_types = {""}};
  Executor host(HostStream());
  const std::vector<Key> nodes = {KeyOfNode(NodeId{2}, Ordinal{37}),
                                  KeyOfNode(NodeId{5}, Ordinal{34})};
  const auto inputs = std::make_shared<NodeInputs>(
      InputSampler(spec, graph, {starts.data(), words.data(), nullptr, 0, 2, 40},
                   {{2, 2}, INT64_MAX, true})
          .Sample(host, nodes, RandomKey{1}));
  const Blueprint tower = spec.LayOut(stored.info());
  std::vector<float> weights = InitialValues(tower.parameters, RandomKey{2});
  std::vector<float> rows = RandomValues(inputs->keys.size() * 4, 3);
  const std::vector<float> upstream = RandomValues(8, 4);
  std::vector<float> weight_gradient(weights.size());
  Encoder encoder(spec, tower, weights, weight_gradient);
  const auto value = [&] {
    const float* vectors = encoder.Forward(host, inputs, Array<float>::CopyOf(rows));
    return std::inner_product(upstream.begin(), upstream.end(), vectors, 0.0);
  };
  value();
  const std::vector<float> row_gradient =
      ToVector(encoder.Backward(host, Array<float>::CopyOf(upstream)));
  const auto compare = [&](std::vector<float>& values, const std::vector<float>& gradient) {
    for (size_t i = 0; i < values.size(); ++i) {
      const float own = std::exchange(values[i], values[i] + 1e-3F);
      const double above = value();
      values[i] = own - 1e-3F;
      ASSERT_NEAR(gradient[i], (above - value()) / 2e-3, 2e-3) << i;
      values[i] = own;
    }
  };
  const std::vector<float> tower_gradient = weight_gradient;  // The next Forward clears it.
  compare(rows, row_gradient);
  compare(weights, tower_gradient);
}

INSTANTIATE_TEST_SUITE_P(All, Towers,
                         testing::Values("lightgcn", "sage", "gin", "gat", "transformer"));

}  // namespace
}  // namespace mqgnn
