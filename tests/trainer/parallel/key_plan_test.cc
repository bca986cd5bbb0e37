#include "trainer/parallel/table/key_plan.h"

#include <set>
#include <thread>

#include "tests/support/test_graph.h"
#include "tests/support/thread_communicator.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

// Two hosts of four, each a ring of fast links whose opposite corners have only a slow one.
LinkTable TwoRings() {
  std::string text = "# host, then GB/s\n";
  for (int rank = 0; rank < 8; ++rank) {
    text += rank < 4 ? "a" : "b";
    for (int to = 0; to < 8; ++to)
      text += to == rank ? " -" : to / 4 != rank / 4 ? " 3" : (to + rank) % 2 == 1 ? " 50" : " 8";
    text += "\r\n";
  }
  return LinkTable::Parse(text, "links.txt", 8);
}

std::vector<Key> KeysOf(int rank) {
  std::set<Key> keys;
  for (int64_t i = 0; rank != 5 && i < 60; ++i) keys.insert(RandomKey{1}.With(rank).Below(100, i));
  return {keys.rbegin(), keys.rend()};
}

// Checks every row and every sum, and returns the keys that each rank sent to each.
std::vector<std::vector<int64_t>> ExchangeOnEightRanks(const KeyRoutes& routes) {
  std::vector<std::vector<int64_t>> sent(8, std::vector<int64_t>(8));
  const auto run = [&](Communicator& comm) {
    Executor host(HostStream());
    const std::vector<Key> keys = KeysOf(comm.rank());
    KeyPlan plan(host, comm, comm, routes, Array<Key>::CopyOf(keys));
    const Array<Key> owned = plan.TakeOwned();
    const auto rows_of = [](std::span<const Key> some, const std::function<float(Key)>& second) {
      std::vector<float> rows;
      for (const Key key : some) rows.insert(rows.end(), {static_cast<float>(key), second(key)});
      return rows;
    };
    const auto owner = [](Key key) { return static_cast<float>(key % 8); };
    const auto here = [&](Key) { return static_cast<float>(comm.rank()); };
    EXPECT_EQ(ToVector(plan.Pull(host, comm, Array<float>::CopyOf(rows_of(owned, here)), 2)),
              rows_of(keys, owner));

    const Array<float> sums = plan.Push(
        host, comm, Array<float>(std::ssize(keys), static_cast<float>(1 << comm.rank())), 1);
    for (int64_t i = 0; i < owned.size(); ++i) {
      int askers = 0;
      for (int rank = 0; rank < 8; ++rank)
        askers += static_cast<int>(std::ranges::count(KeysOf(rank), owned[i])) << rank;
      EXPECT_EQ(sums[i], askers);
    }
    plan.CountSent(sent[comm.rank()]);
  };
  const auto comms = MakeThreadCommunicators(8);
  std::vector<std::jthread> threads;
  threads.reserve(comms.size());
  for (const auto& comm : comms) threads.emplace_back(run, std::ref(*comm));
  threads.clear();
  return sent;
}

int64_t KeysAtSpeed(const std::vector<std::vector<int64_t>>& sent, double speed) {
  int64_t keys = 0;
  const LinkTable links = TwoRings();
  for (int from = 0; from < 8; ++from) {
    for (int to = 0; to < 8; ++to) keys += links.speeds[from][to] == speed ? sent[from][to] : 0;
  }
  return keys;
}

TEST(KeyPlan, RelayedAndDirectExchangesGiveTheSameRowsAndSums) {
  const auto direct = ExchangeOnEightRanks(KeyRoutes::Direct(8));
  const auto relayed = ExchangeOnEightRanks(KeyRoutes::Relayed(TwoRings()));
  std::multiset<std::pair<int, Key>> crossing;
  for (int rank = 0; rank < 8; ++rank) {
    for (const Key key : KeysOf(rank)) {
      if (static_cast<int>(key % 8) / 4 != rank / 4) crossing.emplace(rank / 4, key);
    }
  }
  EXPECT_EQ(KeysAtSpeed(direct, 3), std::ssize(crossing));
  EXPECT_EQ(KeysAtSpeed(relayed, 3), std::ssize(std::set(crossing.begin(), crossing.end())));
  EXPECT_GT(KeysAtSpeed(direct, 8), 0);
  EXPECT_EQ(KeysAtSpeed(relayed, 8), 0);
}

TEST(KeyRoutes, HaveNoStageThatWouldGainNothing) {
  const std::vector<std::vector<bool>> none(3, std::vector<bool>(3));
  EXPECT_EQ(KeyRoutes::Relayed(LinkTable::Assume({"a", "a", "a"}, none)).next,
            KeyRoutes::Direct(3).next);
  EXPECT_EQ(KeyRoutes::Relayed(LinkTable::Assume({"a", "b", "c"}, none)).next,
            KeyRoutes::Direct(3).next);
  EXPECT_TRUE(KeyRoutes::Relayed(LinkTable::Assume({"a"}, none)).next.empty());
}

TEST(KeyRoutes, GoAroundAMissingPeerLinkAndLeaveByTheBestConnectedRank) {
  const KeyRoutes chain = KeyRoutes::Relayed(LinkTable::Assume(
      {"a", "a", "a"}, {{false, true, false}, {true, false, true}, {false, true, false}}));
  EXPECT_THAT(chain.next[0][0], ElementsAre(Row{0}, Row{0}, Row{1}));
  const KeyRoutes one_card =
      KeyRoutes::Relayed(LinkTable::Parse("a 0 9 1\na 9 0 5\nb 1 5 0", "links.txt", 3));
  EXPECT_THAT(one_card.next[0][0], ElementsAre(Row{0}, Row{1}, Row{1}));
}

TEST(LinkTable, ErrorsNameTheLine) {
  EXPECT_THAT([] { LinkTable::Parse("a - 1\n\nb fast -", "f", 2); },
              FailsWith<InputError>("f:3: a speed is \"fast\""));
  EXPECT_THAT([] { LinkTable::Parse("a - 1 2", "f", 2); },
              FailsWith<InputError>("f:1: expected a host and a speed for each of 2 ranks"));
  EXPECT_THAT([] { LinkTable::Parse("a - 1", "f", 2); },
              FailsWith<InputError>("f has 1 line, and the job has 2 ranks"));
}

}  // namespace
}  // namespace mqgnn
