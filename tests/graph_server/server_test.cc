#include "graph_server/server.h"

#include <list>

#include "common/rpc/channel.h"
#include "common/sampling/neighbor_sampler.h"
#include "tests/support/servers.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

class Serving : public testing::Test {
 protected:
  std::vector<Edge> edges_ = RandomEdges(200, 2000, 1);
  TestGraph graph_{200, edges_, 4};
  const Dataset& dataset_ = graph_.dataset();
};

TEST_F(Serving, DelayedAndReorderedRepliesGiveTheSampleOfOnePart) {
  const auto delay = [](const RequestHeader& header) {
    std::this_thread::sleep_for(std::chrono::microseconds(MixBits(header.id) % 8000));
  };
  const RunningServer first(dataset_, {0, 2}, delay);
  const RunningServer second(dataset_, {1, 3}, delay);
  const DistGraph remote = Connect(second.address() + "," + first.address());
  const TestGraph whole(200, edges_, 1);
  const auto compare = [&](int64_t seed) {
    const RandomKey key = RandomKey{1}.With(seed);
    const auto got = NeighborSampler(remote, {.fanouts = {3, 2}, .source_degrees = true})
                         .Sample(graph_.NodesAt({seed}), {key});
    const auto want = NeighborSampler(whole.mapped(), {.fanouts = {3, 2}, .source_degrees = true})
                          .Sample(whole.NodesAt({seed}), {key});
    for (const int layer : {0, 1}) {
      EXPECT_EQ(graph_.OrdinalsOf(got[layer].nodes), whole.OrdinalsOf(want[layer].nodes));
      EXPECT_EQ(ToVector(got[layer].sources), ToVector(want[layer].sources));
      EXPECT_EQ(ToVector(got[layer].source_degrees), ToVector(want[layer].source_degrees));
    }
  };
  std::list<std::jthread> clients;
  for (int64_t start = 0; start < 8; ++start) {
    clients.emplace_back([&compare, start] {
      for (int64_t seed = start; seed < 120; seed += 8) compare(seed);
    });
  }
}

TEST_F(Serving, EachDistinctRowIsFetchedOnceInOneRequestPerServer) {
  std::atomic<int> reads = 0;
  const RunningServer server(dataset_, {0, 1, 2, 3}, [&](const RequestHeader& header) {
    reads += header.call == Call::kRead ? 1 : 0;
  });
  const DistGraph remote = Connect(server.address());
  const std::vector<int64_t> ordinals = {7, 199, 7, 0, 50, 51, 199};
  const FeatureRows rows = remote.LocateFeatures(graph_.NodesAt(ordinals));
  for (int64_t i = 0; i < std::ssize(ordinals); ++i) {
    for (int64_t c = 0; c < kTestFeatures; ++c) {
      EXPECT_EQ(rows.addresses[i][c], TestFeature(ordinals[i], c));
    }
  }
  EXPECT_EQ(rows.remote_bytes, 5 * kTestFeatures * 4);
  EXPECT_EQ(reads, 1);
}

TEST_F(Serving, BadRequestsGetTypedRefusalsAndTheServerStaysUp) {
  const RunningServer server(dataset_, {0});
  RawClient client(server.address());
  const auto ask = [&](const Frames& frames) { return client.Ask(frames); };
  RequestHeader sample{.fingerprint = dataset_.info().fingerprint, .call = Call::kSample};
  const auto next = [&sample] {
    ++sample.id;
    return Encode(sample);
  };
  const auto changed = [&](auto change) {
    ++sample.id;
    RequestHeader header = sample;
    change(header);
    return ask(FramesOf(Encode(header), Array<NodeId>(1, NodeId{0})));
  };
  for (const int64_t id : {-1, 200, 199}) {
    EXPECT_EQ(ask(FramesOf(next(), Array<NodeId>(1, NodeId{id}))), Status::kBadRequest);
  }
  EXPECT_EQ(ask(FramesOf(next())), Status::kBadRequest);
  EXPECT_EQ(ask(FramesOf(next(), Array<char>(7, 0))), Status::kBadRequest);
  EXPECT_EQ(ask(FramesOf(Array<char>())), Status::kBadRequest);
  EXPECT_EQ(ask(FramesOf(Array<char>(50, '\xFF'))), Status::kBadRequest);
  EXPECT_EQ(changed([](auto& h) { h.version = 99; }), Status::kWrongVersion);
  EXPECT_EQ(changed([](auto& h) { h.fingerprint = "other"; }), Status::kWrongDataset);
  EXPECT_EQ(changed([](auto& h) { h.sample.fanout = -5; }), Status::kBadRequest);
  EXPECT_EQ(changed([](auto& h) { h.call = Call::kRead; }), Status::kBadRequest);
  EXPECT_EQ(changed([](auto& h) { h.call = Call::kList, h.items.range = {0, 51}; }),
            Status::kBadRequest);
  for (const FilePiece& piece : std::vector<FilePiece>{{0, "../manifest.json"},
                                                       {1, "edge.slots.npy"},
                                                       {0, "edge.slots.npy", -1},
                                                       {0, "edge.slots.npy", 1 << 30}}) {
    EXPECT_EQ(changed([&](auto& h) { h.call = Call::kFile, h.file = piece; }), Status::kBadRequest);
  }
  EXPECT_EQ(ask(FramesOf(next(), Array<NodeId>(kMaxRequestNodes + 1, NodeId{3}))),
            Status::kTooLarge);
  EXPECT_EQ(ask(FramesOf(next(), Array<NodeId>(2, NodeId{3}))), Status::kOk);
}

TEST_F(Serving, SumsThatDoNotFitTogetherOrAreNotHeldAreRefused) {
  RequestHandler handler(dataset_, {0});
  RequestHeader header{
      .fingerprint = dataset_.info().fingerprint, .call = Call::kSum, .column = "features"};
  const auto ask = [&](const std::vector<int64_t>& offsets, int64_t node, int64_t weights) {
    const Frames arrays = FramesOf(Array<int64_t>::CopyOf(offsets), Array<NodeId>(2, NodeId{node}),
                                   Array<float>(weights, 1));
    return handler.Handle(header, arrays).status;
  };
  EXPECT_EQ(ask({0, 0, 2}, 0, 2), Status::kOk);
  for (const std::vector<int64_t>& offsets : {std::vector<int64_t>{}, {0, 3}, {0, 5, 2}, {-1, 2}}) {
    EXPECT_EQ(ask(offsets, 0, 2), Status::kBadRequest);
  }
  EXPECT_EQ(ask({0, 2}, 0, 1), Status::kBadRequest);
  for (const int64_t node : {-1, 199, 200}) EXPECT_EQ(ask({0, 2}, node, 2), Status::kBadRequest);
  header.column = "label";
  EXPECT_EQ(ask({0, 0, 2}, 0, 2), Status::kBadRequest);
  EXPECT_THROW(ValuesFromFrames(FramesOf(Array<float>(5)), 5, Precision::kBfloat16), InputError);
}

TEST_F(Serving, SlowWorkIsNotTakenForAFault) {
  const RunningServer server(dataset_, {0, 1, 2, 3}, [](const RequestHeader& header) {
    if (header.call == Call::kRead) std::this_thread::sleep_for(std::chrono::seconds(3));
  });
  EXPECT_THAT(Connect(server.address(), 1).UserIds(graph_.NodesAt({42})), ElementsAre("42"));
}

TEST_F(Serving, ARequestLostInARestartIsSentAgain) {
  std::promise<void> arrived;
  std::optional<RunningServer> server;
  server.emplace(dataset_, dataset_.AllParts(), [&](const RequestHeader& header) {
    if (header.call != Call::kRead) return;
    arrived.set_value();
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
  });
  const std::string address = server->address();
  const DistGraph remote = Connect(address);
  auto ids = std::async(std::launch::async, [&] { return remote.UserIds(graph_.NodesAt({42})); });
  arrived.get_future().wait();
  server.reset();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));  // ZeroMQ closes in the background.
  server.emplace(dataset_, dataset_.AllParts(), nullptr, ServerOptions{.address = address});
  EXPECT_THAT(ids.get(), ElementsAre("42"));
}

TEST_F(Serving, ASilentServerIsNamedWithItsParts) {
  std::optional<RunningServer> server(std::in_place, dataset_, dataset_.AllParts());
  const std::string address = server->address();
  const DistGraph remote = Connect(address, 1);
  server.reset();
  EXPECT_THAT([&] { remote.Sample(graph_.NodesAt({1}), {}); },
              FailsWith("parts 0,1,2,3 at " + address + " did not answer for 1 s"));
}

TEST_F(Serving, AReplyThatDoesNotFitItsRequestIsRejected) {
  const Neighbors good = graph_.mapped().Sample(graph_.NodesAt({1, 2}), {});
  const PartRanges& ranges = graph_.mapped().ranges();
  EXPECT_EQ(ToVector(NeighborsFromFrames(ToFrames(good), 2, {}, ranges).sources),
            ToVector(good.sources));
  EXPECT_THROW(NeighborsFromFrames(ToFrames(good), 3, {}, ranges), InputError);
  Frames frames = ToFrames(good);
  frames[3] = Array<NodeId>(good.sources.size(), NodeId{200}).ShareBytes();
  EXPECT_THROW(NeighborsFromFrames(frames, 2, {}, ranges), InputError);
}

}  // namespace
}  // namespace mqgnn
