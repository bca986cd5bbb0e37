#include "tests/support/test_graph.h"
#include "tests/support/thread_communicator.h"
#include "trainer/infer/communities.h"
#include "trainer/infer/shared_layers.h"
#include "trainer/infer/validation.h"
#include "trainer/model/runner/runtime.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

// Node n is in community n % count, and so are nine in ten of its sources.
std::vector<Edge> Communities(int64_t nodes, int64_t count, int64_t degree) {
  std::vector<Edge> edges;
  for (int64_t e = 0; e < nodes * degree; ++e) {
    const int64_t any = RandomKey{1}.Below(nodes, e);
    const int64_t source = e / nodes % 10 == 0 ? any : any / count * count + e % count;
    edges.push_back({static_cast<Vertex>(source), static_cast<Vertex>(e % nodes)});
  }
  return edges;
}

TEST(Inference, NodesAreOrderedByCommunity) {
  const TestGraph graph(4000, Communities(4000, 10, 30), 2);
  NodeBitmap all(4000);
  all.Add(graph.AllNodes());
  const Array<NodeId> nodes = all.Number();
  const std::vector<int64_t> ordinals = graph.OrdinalsOf(nodes);
  const Array<int32_t> order = OrderByCommunity(graph.mapped(), nodes, all);
  EXPECT_EQ(std::set(order.begin(), order.end()).size(), 4000);
  int64_t changes = 0;
  for (int64_t at = 1; at < order.size(); ++at)
    changes += ordinals[order[at]] % 10 != ordinals[order[at - 1]] % 10 ? 1 : 0;
  EXPECT_LT(changes, 20);  // At best 9.
}

// The last hidden layer is so wide that its nodes are reordered on one rank, and it is projected.
TEST(Inference, SharedLayersGiveWhatEachRankWouldComputeAlone) {
  constexpr int64_t kNodes = 18'000;
  const TestGraph graph(kNodes, Communities(kNodes, 100, 20), 4);
  const Model model({"sage", 3, kTestFeatures, 512, kTestClasses});
  const std::vector<float> weights = model.spec().InitialWeights({1});
  const std::vector<NodeId> all = graph.AllNodes();
  ConfigureCompute(2);
  const Array<float> expected = InferRows(graph.mapped(), model, weights, all, {});
  const auto check = [&](Communicator& comm) {
    const Job job{comm, {.local_ranks = {0}}, graph.dataset().MapGraph(), std::vector(4, 0)};
    const Range own = EvenShare(kNodes, comm.size(), comm.rank());
    SharedLayers layers({job, model, {.memory = 1 << 30}}, Within(all, own));
    layers.KeepFirstSums(INT64_MAX);
    layers.Compute(weights);
    const InferenceOptions above = layers.Above();
    EXPECT_TRUE(above.projects && (above.place_of || comm.size() > 1));
    const Array<float> found = InferRows(job.graph, model, weights, Within(all, own), above);
    layers.Serve();
    EXPECT_THAT(
        ToVector(found),
        testing::Pointwise(testing::FloatNear(1e-5),
                           Within(expected, {kTestClasses * own.begin, kTestClasses * own.end})));
  };
  check(*MakeThreadCommunicators(1)[0]);
  std::vector<std::jthread> ranks;
  for (std::unique_ptr<Communicator>& comm : MakeThreadCommunicators(3))
    ranks.emplace_back([&check, own = std::move(comm)] { check(*own); });
}

TEST(ValidationPlan, LeavesCheapOnesAloneAndThinsOutTheOthers) {
  const Model model({"sage", 2, 100, 128, 47});
  const auto plan = [&](int64_t nodes, double train, double valid, std::vector<int> fanouts) {
    const int64_t steps = fanouts.empty() ? 1 : CeilDiv(static_cast<int64_t>(train), 1024);
    return ValidationPlan({.parts = {{.nodes = nodes, .edges = 50 * nodes}}}, model,
                          {std::move(fanouts), {}, 1024, steps, valid});
  };
  for (const ValidationPlan& cheap :
       {plan(3000, 140, 500, {15, 10}), plan(1e6, 8e5, 1e4, {15, 10})})
    EXPECT_TRUE(cheap.epochs == 1 && cheap.fanouts.empty());
  const ValidationPlan sampled = plan(1e7, 1e5, 2e4, {15, 10});
  EXPECT_EQ(sampled.epochs, 1);
  EXPECT_THAT(sampled.fanouts, ElementsAre(15, 10));
  EXPECT_GT(plan(1e7, 1e5, 1e5, {15, 10}).epochs, 1);
  const ValidationPlan full = plan(1e6, 1e5, 1e4, {});
  EXPECT_TRUE(full.epochs > 1 && full.fanouts.empty());
}

}  // namespace
}  // namespace mqgnn
