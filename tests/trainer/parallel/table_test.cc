#include "trainer/parallel/table/table.h"

#include <future>
#include <map>
#include <numeric>
#include <set>

#include "tests/support/gpus.h"
#include "tests/support/test_graph.h"
#include "trainer/parallel/table/smoothing.h"

namespace mqgnn {
namespace {

using testing::FloatNear;
using testing::Pointwise;

// Distinct, and mostly low.
std::vector<Key> SkewedKeys(int64_t keys, int64_t count, int64_t seed) {
  std::set<Key> some;
  const RandomKey random = RandomKey{4}.With(seed);
  for (int64_t i = 0; i < count; ++i)
    some.insert(random.Below(1 + random.Below(keys, 2 * i), 2 * i + 1));
  return {some.rbegin(), some.rend()};
}

std::vector<float> AllRows(EmbeddingTable& table) {
  std::vector<Key> keys(table.layout().keys);
  std::iota(keys.begin(), keys.end(), 0);
  std::vector<float> rows(keys.size() * table.layout().stride());
  table.Read(keys, rows.data());
  return rows;
}

TEST(RowStore, ReadsWhatWasLastWrittenUnderAnyBudget) {
  constexpr int64_t kRows = 3000;
  constexpr int64_t kStride = 301;  // So that the file spans several windows, and rows cross them.
  const TemporaryFolder folder;
  for (const int64_t memory : {0, 100'000, 2'000'000, 10'000'000}) {
    RowStore store({kRows, kStride, memory, folder.path(), [](int64_t row, float* values) {
                      std::fill_n(values, kStride, -static_cast<float>(row));
                    }});
    std::map<Key, float> expected;
    for (int64_t round = 0; round < 60; ++round) {
      const std::vector<Key> keys = SkewedKeys(kRows, 600, round);
      std::vector<float> values(keys.size() * kStride);
      std::vector<RowPlace> places(keys.size());
      for (size_t i = 0; i < keys.size(); ++i)
        places[i] = {static_cast<int64_t>(keys[i]), &values[i * kStride]};
      store.Read(places);
      for (const auto [row, found] : places) {
        float& last = expected.try_emplace(row, -static_cast<float>(row)).first->second;
        ASSERT_EQ(std::count(found, found + kStride, last), kStride)
            << memory << " " << round << " " << row;
        std::fill_n(found, kStride, last = static_cast<float>(round * kRows + row));
      }
      store.Write(places);
    }
    EXPECT_EQ(store.disk_rows() > 0, memory < 4 * kRows * kStride);
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(RowStore, RefusesADiskThatIsTooSmall) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { DiskRows(folder.path(), 1 << 30, 1 << 14); },
              FailsWith<InputError>("choose another --tmp-dir"));
}

// Each pass is prepared by another thread while the one before is updated, and leaves out a step.
std::vector<float> Train(const TableBudget& budget, Stream& computing, Stream& preparing,
                         int64_t passes) {
  const TableLayout layout{2000, 8, SparseRule::kAdagrad};
  EmbeddingTable table(layout, {RandomKey{1}, 1}, 0, 1, budget, {computing, preparing});
  Executor planner(preparing);
  Executor executor(computing);
  const auto prepare = [&](int64_t pass) {
    table.OpenPass();
    Array<Row> rows = table.Admit(planner, planner.Send<Key>(SkewedKeys(layout.keys, 25, pass)));
    const int64_t kept = table.admitted();
    table.Admit(planner, planner.Send<Key>(SkewedKeys(layout.keys, 25, pass + 1)));
    table.LoadPass(kept);
    preparing.Finish();
    return rows;
  };
  Array<Row> rows = prepare(0);
  for (int64_t pass = 0; pass < passes; ++pass) {
    table.BeginPass();
    std::future<Array<Row>> next = std::async(std::launch::async, prepare, pass + 1);
    table.Update(executor, rows, table.Weights(executor, rows).data(), {0.1F});
    rows = next.get();
    if (pass % 7 == 3) AllRows(table);
  }
  EXPECT_EQ(table.disk_rows() > 0, budget.host < 4 * layout.keys * layout.stride());
  return AllRows(table);
}

TEST(EmbeddingTable, ATenthOfTheMemoryGivesTheSameBitsWithKeysSharedBetweenPasses) {
  const TemporaryFolder folder;
  const std::vector<float> expected = Train({.host = 72'000}, HostStream(), HostStream(), 200);
  EXPECT_EQ(Train({.host = 7200, .folder = folder.path()}, HostStream(), HostStream(), 200),
            expected);
  EXPECT_EQ(Train({.host = 30'000, .pass_keys = 30, .folder = folder.path()}, HostStream(),
                  HostStream(), 200),
            expected);
}

TEST(EmbeddingTable, AGpuGivesTheSameFromAllThreeTiers) {
  const emulation::Scope scope({.delay = kLongDelay});
  const TemporaryFolder folder;
  const EmulatedGpu gpu;
  const std::unique_ptr<Stream> second = gpu.device->NewStream(false);
  EXPECT_THAT(
      Train({.host = 16'000, .device = 7200, .folder = folder.path()}, *gpu.stream, *second, 30),
      Pointwise(FloatNear(1e-6), Train({.host = 72'000}, HostStream(), HostStream(), 30)));
}

TEST(EmbeddingTable, AGpuTakesALargeTableAndItsWritesPieceByPiece) {
  const emulation::Scope scope({.delay = kLongDelay});
  const auto written = [](Stream& stream) {
    EmbeddingTable table({5000, 1023, SparseRule::kAdagrad}, {RandomKey{1}, 1}, 0, 1,
                         {.host = 1 << 25, .device = 1 << 25}, {stream, stream});
    std::vector<float> rows(4 * table.layout().stride());
    for (const Key key : {Key{1}, Key{2}}) {
      std::ranges::fill(rows, key);
      table.Write(std::array{key}, rows.data());
    }
    table.Read(std::array<Key, 4>{0, 1, 2, 4999}, rows.data());
    return rows;
  };
  const EmulatedGpu gpu;
  EXPECT_EQ(written(*gpu.stream), written(HostStream()));
}

// A row that starts at 0, after the gradients (3, -4) and then (1, 2), at a rate of 0.1.
std::vector<float> TwoUpdates(SparseRule rule) {
  EmbeddingTable table({1, 2, rule}, {}, 0, 1, {.host = 1000}, {HostStream(), HostStream()});
  Executor host(HostStream());
  for (const std::array<float, 2> gradient : {std::array{3.F, -4.F}, {1.F, 2.F}})
    table.Update(host, std::array{Row{0}}, gradient.data(), {0.1F});
  return AllRows(table);
}

TEST(SparseRules, GiveTheValuesWorkedOutByHand) {
  // The squares' means are 12.5 and 2.5.
  EXPECT_THAT(TwoUpdates(SparseRule::kAdagrad),
              Pointwise(FloatNear(1e-6), {-0.3 / std::sqrt(12.5) - 0.1 / std::sqrt(15),
                                          0.4 / std::sqrt(12.5) - 0.2 / std::sqrt(15), 15.0}));
  const auto second = [](double mean, double square) {
    return 0.1 * mean / 0.19 / std::sqrt(square / 0.001999);
  };
  EXPECT_THAT(
      TwoUpdates(SparseRule::kAdam),
      Pointwise(FloatNear(1e-5), {-0.1 - second(0.37, 0.009991), 0.1 - second(-0.16, 0.019984),
                                  0.37, -0.16, 0.009991, 0.019984, 2.0}));
  // After the first update, the shared mean is -0.05 and the shared square 0.0125.
  EXPECT_THAT(TwoUpdates(SparseRule::kSharedAdam),
              Pointwise(FloatNear(1e-5), {-0.1 - second(0.055, 0.0134875),
                                          0.1 - second(0.155, 0.0164875), 0.105, 0.0149875, 2.0}));
}

TEST(PassSmoothing, SpreadsTheRestEvenlyOverTheFewestPassesThatFit) {
  PassSmoothing smoothing;
  EXPECT_EQ(smoothing.StepsOfNext(1000), 1000);
  smoothing.Observe(50, 1);
  EXPECT_EQ(smoothing.StepsOfNext(100), 34);
  EXPECT_EQ(smoothing.StepsOfNext(90), 45);
  smoothing.Observe(1, 500);
  EXPECT_EQ(smoothing.StepsOfNext(90), 1);
}

}  // namespace
}  // namespace mqgnn
