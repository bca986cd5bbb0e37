// Replicas, limits, draining and keys, between a real client and real servers.

#include "tests/support/servers.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

// Holds up the reads of a server until it is opened.
class Gate {
 public:
  BeforeWork Keeper() {
    return [this](const RequestHeader&) {
      ++arrived_;
      arrived_.notify_all();
      open_.wait(false);
    };
  }
  void AwaitArrival() const { arrived_.wait(0); }
  void Open() {
    open_ = true;
    open_.notify_all();
  }

 private:
  std::atomic<int> arrived_ = 0;
  std::atomic<bool> open_ = false;
};

bool Eventually(const std::function<bool()>& condition) {
  for (const Stopwatch waited; !condition(); std::this_thread::sleep_for(Seconds(0.01))) {
    if (waited.seconds() > 30) return false;
  }
  return true;
}

class Faults : public testing::Test {
 protected:
  std::string IdOf(const DistGraph& remote, int64_t node) const {
    return remote.UserIds(graph_.NodesAt({node})).at(0);
  }
  std::future<std::string> StartAsking(const DistGraph& remote) const {
    return std::async(std::launch::async, [&] { return IdOf(remote, 42); });
  }

  TestGraph graph_{200, RandomEdges(200, 20000, 1), 1};
  const Dataset& dataset_ = graph_.dataset();
  Gate gate_;
};

TEST_F(Faults, ReplicasShareTheRequestsAndOneIsEnough) {
  std::array<std::atomic<int>, 2> served{};
  std::optional<RunningServer> first(std::in_place, dataset_, std::vector{0},
                                     [&](auto&) { ++served[0]; });
  const RunningServer second(dataset_, {0}, [&](auto&) { ++served[1]; });
  const DistGraph remote = Connect(first->address() + "," + second.address());
  for (int64_t node = 0; node < 200; ++node) {
    EXPECT_EQ(IdOf(remote, node), std::to_string(node));
    if (node == 99) first.reset();
  }
  EXPECT_GT(served[0], 25);
  EXPECT_GT(served[1], 125);
}

TEST_F(Faults, AStuckServerGivesWayToItsReplicaAndAloneEndsTheJob) {
  RunningServer stuck(dataset_, {0}, gate_.Keeper(), {.work_timeout = 0.2});
  const RunningServer well(dataset_, {0});
  const DistGraph both = Connect(stuck.address() + "," + well.address(), 5);
  const DistGraph alone = Connect(stuck.address(), 1);
  for (int64_t node = 0; node < 20; ++node) EXPECT_EQ(IdOf(both, node), std::to_string(node));
  EXPECT_TRUE(stuck->status().stuck);
  EXPECT_THAT([&] { IdOf(alone, 1); }, FailsWith(stuck.address() + " did not answer"));
  gate_.Open();
  EXPECT_EQ(IdOf(Connect(stuck.address()), 7), "7");
}

TEST_F(Faults, DrainingAnswersWhatIsOpenAndTurnsTheRestAway) {
  RunningServer server(dataset_, {0}, gate_.Keeper());
  const DistGraph remote = Connect(server.address());
  std::future<std::string> id = StartAsking(remote);
  gate_.AwaitArrival();
  server->Drain();
  const RequestHeader list{.fingerprint = dataset_.info().fingerprint, .call = Call::kList};
  EXPECT_EQ(RawClient(server.address()).Ask(FramesOf(Encode(list))), Status::kDraining);
  EXPECT_FALSE(server.EndsWithin(Seconds(0.2)));
  gate_.Open();
  EXPECT_EQ(id.get(), "42");
  EXPECT_TRUE(server.EndsWithin(Seconds(10)));
}

TEST_F(Faults, AFloodIsHeldBackAndStillAnsweredInFull) {
  RunningServer server(dataset_, {0}, gate_.Keeper(), {.memory = 1 << 20});
  const Cluster cluster = ConnectCluster(server.address(), {});
  const std::shared_ptr<Part> part = cluster.Holders()[0];
  const std::vector<NodeId> nodes = graph_.AllNodes();
  std::vector<std::future<Rows>> answers;
  answers.reserve(600);
  for (int i = 0; i < 600; ++i) {
    answers.push_back(part->Read({&nodes[i % 200], 1}, cluster.info.GetColumn(kOrdinalColumn)));
  }
  EXPECT_TRUE(
      Eventually([&] { return server->status().requests.contains({Call::kRead, Status::kBusy}); }));
  EXPECT_LE(server->status().load.memory_used, 1 << 20);
  gate_.Open();
  for (int i = 0; i < 600; ++i) EXPECT_THAT(answers[i].get().As<int64_t>(), ElementsAre(i % 200));
}

TEST_F(Faults, AnAnswerLargerThanTheMemoryIsRefusedBeforeAnyWork) {
  std::atomic<int> worked = 0;
  const RunningServer server(dataset_, {0}, [&](auto&) { ++worked; }, {.memory = 1 << 20});
  const DistGraph remote = Connect(server.address());
  const std::vector<NodeId> many(2000, NodeId{0});
  EXPECT_THAT([&] { remote.Sample(many, {}); }, FailsWith("raise the server's --memory"));
  EXPECT_EQ(worked, 0);
  EXPECT_EQ(remote.Sample(many, {.fanout = 2}).sources.size(), 4000);
}

TEST_F(Faults, AClientOverTheLimitGetsInOnceAnotherLeaves) {
  RunningServer server(dataset_, {0}, nullptr, {.max_clients = 1});
  std::optional<DistGraph> first = Connect(server.address());
  auto second = std::async(std::launch::async, [&] { return IdOf(Connect(server.address()), 42); });
  EXPECT_TRUE(Eventually([&] { return server->status().cut_connections > 0; }));
  EXPECT_EQ(IdOf(*first, 1), "1");
  first.reset();
  EXPECT_EQ(second.get(), "42");
}

TEST_F(Faults, OnlyAllowedKeysAreAdmittedAndARevokedOneIsCutOff) {
  const SecretKey own = SecretKey::Generate();
  const SecretKey ann = SecretKey::Generate();
  const SecretKey bob = SecretKey::Generate();
  RunningServer server(dataset_, {0}, nullptr, {.key = own, .allowed = {{ann.Public()}}});
  const auto as = [&](const SecretKey& user) {
    return Connect(server.address(), 20, {user, {{own.Public()}}});
  };
  const DistGraph anns = as(ann);
  EXPECT_THAT([&] { as(bob); },
              FailsWith<InputError>("does not admit the key " + bob.Public().Hex()));
  EXPECT_THAT([&] { Connect(server.address()); }, FailsWith<InputError>("needs a key"));
  server->Allow({ann.Public(), bob.Public()});
  const DistGraph bobs = as(bob);
  EXPECT_EQ(IdOf(anns, 1), "1");
  server->Allow({bob.Public()});
  EXPECT_TRUE(Eventually([&] { return server->status().refused_keys == 2; }));
  EXPECT_THAT([&] { IdOf(anns, 1); }, FailsWith<InputError>("does not admit the key"));
  EXPECT_EQ(IdOf(bobs, 2), "2");
}

TEST_F(Faults, AKeyAloneAdmitsOnlyItsHolders) {
  const SecretKey key = SecretKey::Generate();
  const RunningServer server(dataset_, {0}, nullptr, {.key = key});
  EXPECT_EQ(IdOf(Connect(server.address(), 20, {key, {}}), 1), "1");
  EXPECT_THAT([&] { Connect(server.address(), 20, {SecretKey::Generate(), {}}); },
              FailsWith<InputError>("does not admit this key"));
  EXPECT_THAT([&] { Connect(server.address()); }, FailsWith<InputError>("needs a key"));
}

}  // namespace
}  // namespace mqgnn
