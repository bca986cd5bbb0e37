#include "common/graph/mapped_part.h"
#include "tests/support/matrices.h"
#include "tests/support/ranks.h"
#include "tests/support/servers.h"
#include "tests/support/thread_communicator.h"
#include "trainer/data/caches/hot_rows.h"
#include "trainer/data/row_source.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

constexpr int64_t kRowBytes = 4 * kTestFeatures;

// Part 0 is mapped, parts 1 and 2 come from one server, and part 3 has another.
class RemoteRows : public testing::Test {
 protected:
  DistGraph Open() const {
    const Cluster cluster = ConnectCluster(first_.address() + "," + second_.address(), {});
    const auto holders = cluster.Holders();
    const auto mapped =
        std::make_shared<MappedPart>(cluster.info, graph_.dataset().Map(std::array{0}));
    return {cluster.info, {mapped, holders[1], holders[2], holders[3]}};
  }

  NodeId Node(int part, int64_t slot) const {
    return NodeId{graph_.mapped().ranges().range(part).begin + slot};
  }

  // The product that `matrix` stands for, from the definition of the features.
  std::vector<float> Expected(const SparseMatrix& matrix, std::span<const NodeId> nodes) const {
    std::vector<float> rows;
    for (const int64_t ordinal : graph_.OrdinalsOf(nodes)) {
      for (int64_t c = 0; c < kTestFeatures; ++c) rows.push_back(TestFeature(ordinal, c));
    }
    return DenseProduct(ToDense(matrix), false, rows, kTestFeatures);
  }

  static std::vector<float> Product(const SparseMatrix& matrix, const InputRows& rows) {
    EXPECT_EQ(matrix.columns, rows.addresses.size());
    std::vector<float> out(matrix.rows() * kTestFeatures);
    SparseProduct(matrix, {.addresses = rows.addresses.data(), .width = kTestFeatures}, out.data());
    return out;
  }

  // Each entry has its own column, as in a batch.
  static SparseMatrix PerEdge(const std::vector<int64_t>& offsets) {
    SparseMatrix matrix{offsets.back(), Array<int64_t>::CopyOf(offsets),
                        Array<SparseMatrix::Entry>(offsets.back())};
    for (int32_t e = 0; e < offsets.back(); ++e) matrix.entries[e] = {Row{e}, TestFeature(1, e)};
    return matrix;
  }

  TestGraph graph_{400, RandomEdges(400, 100, 1), 4};
  std::atomic<int> requests_ = 0;
  std::function<void(const RequestHeader&)> count_ = [this](const RequestHeader& header) {
    requests_ += header.call == Call::kSum || header.call == Call::kRead ? 1 : 0;
  };
  RunningServer first_{graph_.dataset(), {0, 1, 2}, count_};
  RunningServer second_{graph_.dataset(), {3}, count_};
};

TEST_F(RemoteRows, SumsMoveTheRowsCountedByHandInOneRequestPerServer) {
  const std::vector<NodeId> nodes = {
      Node(1, 0),                                                  // Alone: plain.
      Node(1, 1), Node(2, 1), Node(2, 2), Node(2, 3), Node(0, 0),  // One sum over two parts.
      Node(1, 0), Node(3, 0), Node(3, 1), Node(3, 2),              // Already there, and a sum.
      Node(1, 0), Node(1, 7)};                                     // That leaves one alone.
  const DistGraph graph = Open();
  for (const auto [sums, rows] : {std::pair(true, 4), std::pair(false, 9)}) {
    SparseMatrix matrix = PerEdge({0, 1, 6, 6, 10, 12});
    const std::vector<float> expected = Expected(matrix, nodes);
    requests_ = 0;
    Traffic found;
    const Inputs inputs =
        RowSource(graph, {}).Load(nodes, {.sums = sums ? &matrix : nullptr, .traffic = &found});
    EXPECT_THAT(Product(matrix, inputs.types[0]), Pointwise(FloatNear(1e-6), expected));
    EXPECT_EQ(found.remote_bytes, rows * kRowBytes);
    EXPECT_EQ(found.remote_rows, 11);
    EXPECT_EQ(requests_, 2);
  }
}

TEST_F(RemoteRows, RowsComePlainWhereSumsWouldBeMore) {
  std::vector<NodeId> nodes(6);
  for (int i = 0; i < 6; ++i) nodes[i] = Node(1, i % 2);
  SparseMatrix matrix = PerEdge({0, 2, 4, 6});
  const DistGraph graph = Open();
  const RowSource source(graph, {});
  for (SparseMatrix* sums : {&matrix, static_cast<SparseMatrix*>(nullptr)}) {
    Traffic traffic;
    source.Load(nodes, {.sums = sums, .max_bytes = 40, .traffic = &traffic});
    EXPECT_EQ(traffic.remote_bytes, 2 * kRowBytes);
    const RowRequest tight{.sums = sums, .max_bytes = 39};
    EXPECT_THAT([&] { source.Load(nodes, tight); },
                FailsWith<InputError>("need 40 bytes, and 39 are available"));
  }
}

TEST_F(RemoteRows, AnyMatrixKeepsItsProductWithAnyCacheAndWire) {
  std::vector<NodeId> nodes(300);
  for (int i = 0; i < 300; ++i) nodes[i] = NodeId{RandomKey{5}.Below(400, i)};
  for (const int64_t cached : {0, 1, 60, 400}) {
    DistGraph graph = Open();
    const auto inputs = [&](int64_t) { return Array<NodeId>::CopyOf(nodes); };
    graph.set_cache(CacheHotRows(*MakeThreadCommunicators(1)[0], graph, inputs, {cached, 2, {0}}));
    std::array<int64_t, 2> bytes{};
    for (const Precision wire : {Precision::kFloat32, Precision::kBfloat16}) {
      SparseMatrix matrix = SkewedMatrix(12, 300);
      const std::vector<float> expected = Expected(matrix, nodes);
      Traffic found;
      const Inputs rows =
          RowSource(graph, {}, {wire}).Load(nodes, {.sums = &matrix, .traffic = &found});
      const double error = wire == Precision::kFloat32 ? 1e-4 : 0.2;
      EXPECT_THAT(Product(matrix, rows.types[0]), Pointwise(FloatNear(error), expected));
      EXPECT_EQ(found.cached_rows == found.remote_rows, cached == 400);
      bytes[Index(wire)] = found.remote_bytes;
    }
    EXPECT_EQ(bytes[0] > 0, cached < 400);
    EXPECT_LE(bytes[1], bytes[0] * 3 / 4);
  }
}

TEST(SumQuery, IsCutBetweenSumsToFitARequest) {
  SumQuery query;
  for (const int64_t terms : {2L, kMaxRequestNodes - 3, 1L, 3L}) {
    for (int64_t i = 0; i < terms; ++i) query.Add(NodeId{terms}, 1);
    query.EndSum();
  }
  EXPECT_EQ(query.Piece(0, 1).count(), 1);
  EXPECT_EQ(query.Piece(0, 100).count(), 2);
  const Sums rest = query.Piece(2, 100);
  EXPECT_THAT(ToVector(rest.offsets), ElementsAre(0, 1, 4));
  EXPECT_THAT(ToVector(rest.nodes), ElementsAre(NodeId{1}, NodeId{3}, NodeId{3}, NodeId{3}));
}

// The slots of part 1 that a cache holds, having checked their rows.
std::vector<int64_t> CachedSlots(const DistGraph& graph, const TestGraph& truth) {
  std::vector<int64_t> slots;
  const Range part = graph.ranges().range(1);
  for (int64_t slot = 0; slot < part.size(); ++slot) {
    const std::array node = {NodeId{part.begin + slot}};
    if (const float* row = graph.LocateFeaturesHere(node).addresses[0]) {
      EXPECT_EQ(row[kTestFeatures - 1], TestFeature(truth.OrdinalsOf(node)[0], kTestFeatures - 1));
      slots.push_back(slot);
    }
  }
  return slots;
}

TEST_F(RemoteRows, TheCacheTakesTheRowsOfTheMostStepsAndNoneThatIsUsedOnce) {
  // Slot s is read in steps 0 to s; slot 0 many times over. A mapped row is read in all.
  const auto inputs = [&](int64_t step) {
    std::vector<NodeId> nodes(step == 0 ? 50 : 0, Node(1, 0));
    for (int64_t slot = step; slot < 5; ++slot) nodes.push_back(Node(1, slot));
    nodes.push_back(Node(0, 0));
    return Array<NodeId>::CopyOf(nodes);
  };
  const auto cached = [&](int64_t rows, int64_t steps) {
    DistGraph graph = Open();
    graph.set_cache(
        CacheHotRows(*MakeThreadCommunicators(1)[0], graph, inputs, {rows, steps, {0}}));
    return CachedSlots(graph, graph_);
  };
  EXPECT_THAT(cached(2, 6), ElementsAre(3, 4));
  EXPECT_THAT(cached(100, 6), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(cached(100, 500), ElementsAre(0, 1, 2, 3, 4));  // Only its start is rehearsed.
  EXPECT_EQ(CountUses(Open(), inputs, 6, 2, 3).size(), 2);
}

TEST_F(RemoteRows, RanksOfAHostPoolTheirCachesAndKeepEachRowOnce) {
  RunOnRanks([&](Communicator& comm) {
    // All want slot 0 most, and each wants one more. Alone, each would keep two rows of its own.
    const auto inputs = [&](int64_t step) {
      std::vector<NodeId> nodes = {Node(1, 0),
                                   Node(1, step < 6 - comm.rank() ? 1 + comm.rank() : 0)};
      if (step < 2 && comm.rank() == 0) nodes.push_back(Node(1, 9));
      return Array<NodeId>::CopyOf(nodes);
    };
    DistGraph graph = Open();
    const bool shares = comm.rank() < 2;
    const CacheOptions options{2, 8, shares ? std::vector{0, 1} : std::vector{comm.rank()}};
    graph.set_cache(CacheHotRows(comm, graph, inputs, options));
    const std::vector<int64_t> expected =
        shares ? std::vector<int64_t>{0, 1, 2, 9} : std::vector<int64_t>{0, 1 + comm.rank()};
    EXPECT_EQ(CachedSlots(graph, graph_), expected);
  });
}

TEST(SharedMemory, OpensOnlyWhatItsHandleWasMadeFor) {
  const SharedMemory memory(8);
  memory.As<int64_t>(0, 1)[0] = 42;
  SharedMemory::Handle handle = memory.handle();
  EXPECT_EQ(SharedMemory::Open(handle).value().As<int64_t>(0, 1)[0], 42);
  ++handle.token;
  EXPECT_FALSE(SharedMemory::Open(handle));
}

}  // namespace
}  // namespace mqgnn
