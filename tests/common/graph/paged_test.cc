// How the pages of parts get into memory.

#include <fcntl.h>
#include <sys/resource.h>

#include <fstream>

#include "common/base/chunks.h"
#include "common/graph/mapped_part.h"
#include "common/graph/node_bitmap.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

int64_t MajorFaults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_majflt;
}

void Evict(const Dataset& dataset) {
  for (const auto& file : std::filesystem::recursive_directory_iterator(dataset.folder()))
    posix_fadvise(Descriptor(open(file.path().c_str(), O_RDONLY)).get(), 0, 0, POSIX_FADV_DONTNEED);
}

int64_t KibibytesInHugePages() {
  std::ifstream counts("/proc/self/smaps_rollup");
  int64_t kibibytes = 0;
  for (std::string word; counts >> word;) {
    if (word == "FilePmdMapped:") counts >> kibibytes;
  }
  return kibibytes;
}

DistGraph MapAnew(const Dataset& dataset, bool paged) {
  std::vector<StoredPart> parts = dataset.Map(dataset.AllParts());
  for (StoredPart& part : parts) part.paged = paged;
  const auto mapped = std::make_shared<MappedPart>(dataset.info(), std::move(parts));
  return {dataset.info(), std::vector<std::shared_ptr<Part>>(dataset.info().parts.size(), mapped)};
}

TEST(PagedParts, AskForTheirPagesBeforeTheyReadThemAndGiveTheSameAnswers) {
  constexpr int64_t kNodes = 40'000;
  const TestGraph graph(kNodes, RandomEdges(kNodes, 10 * kNodes, 1), 2);
  std::vector<NodeId> seeds;
  for (int64_t node = 0; node < kNodes; node += 7) seeds.push_back(NodeId{node});
  HiddenEdges hidden{.buckets = 50};
  hidden.hidden = {3};
  // The drawn sources and their first features, from files that are not cached; and the faults that
  // waited for the disk.
  const auto read = [&](const SampleOptions& options, bool paged) {
    Evict(graph.dataset());
    const DistGraph fresh = MapAnew(graph.dataset(), paged);
    const int64_t before = MajorFaults();
    const Neighbors drawn = fresh.Sample(seeds, options);
    std::vector<float> firsts;
    for (const FeatureRows rows = fresh.LocateFeatures(drawn.sources);
         const float* row : rows.addresses)
      firsts.push_back(row[0]);
    return std::pair(std::pair(ToVector(drawn.sources), firsts), MajorFaults() - before);
  };
  for (const SampleOptions& options :
       {SampleOptions{.fanout = 3, .source_degrees = true}, {.fanout = 3, .hidden = hidden}}) {
    const auto [expected, faults] = read(options, false);
    const auto [found, paged_faults] = read(options, true);
    EXPECT_EQ(found, expected);
    if (faults == 0) GTEST_SKIP() << "this file system keeps its files in memory";
    EXPECT_EQ(paged_faults, 0);
  }
}

TEST(Dataset, VerifyingLeavesItCachedInHugePages) {
  constexpr int64_t kNodes = 400'000;  // Their features take 8 MB.
  const TestGraph graph(kNodes, RandomEdges(kNodes, 100, 1), 1);
  const auto huge = [&](bool verified) {
    Evict(graph.dataset());
    if (verified) graph.dataset().Verify(std::array{0});
    const int64_t before = KibibytesInHugePages();
    const DistGraph fresh = MapAnew(graph.dataset(), false);
    std::vector<float> rows(kNodes * kTestFeatures);
    fresh.CopyFeatures(graph.AllNodes(), rows.data());
    return KibibytesInHugePages() - before;
  };
  const int64_t unverified = huge(false);
  if (unverified == 0) GTEST_SKIP() << "this system does not cache files in huge pages";
  EXPECT_GE(huge(true), unverified - 2048);  // The system may lack one.
}

TEST(NodeBitmap, NumbersItsNodesInTheOrderOfTheirIds) {
  NodeBitmap nodes(200);
  nodes.Add(NodesIn(Range{64, 128}));
  nodes.Add(std::array{NodeId{199}, NodeId{3}, NodeId{70}, NodeId{3}, NodeId{0}});
  const Array<NodeId> listed = nodes.Number();
  ASSERT_EQ(listed.size(), 67);
  EXPECT_TRUE(std::ranges::is_sorted(listed));
  for (int64_t at = 0; at < listed.size(); ++at) EXPECT_EQ(nodes.NumberOf(listed[at]), at);
  EXPECT_FALSE(nodes.Has(NodeId{128}));
}

}  // namespace
}  // namespace mqgnn
