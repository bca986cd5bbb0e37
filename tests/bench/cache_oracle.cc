// cache_oracle DATASET FANOUT STEPS ROWS
//
// Replays the sampling of `train --map own` with one rank for each part, seed 0 and batches of
// 1,024. Prints how many rows the ranks fetch without a cache, and how many of those fetches the
// best fixed cache of ROWS rows per rank would spare: that of the rows used in the most steps.
#include <algorithm>
#include <functional>

#include "common/base/program.h"
#include "common/base/text.h"
#include "common/sampling/neighbor_sampler.h"
#include "common/store/dataset.h"
#include "tests/support/examples.h"
#include "trainer/data/loader.h"
#include "trainer/job/shares.h"

namespace mqgnn {
namespace {

// How many steps need each row that is not at home on `rank`, most first.
std::vector<int64_t> RemoteUses(const DistGraph& graph, const Sampler& sampler, int rank,
                                int64_t steps) {
  const GraphInfo& info = graph.info();
  std::vector<int64_t> seeds;
  seeds.reserve(info.parts.size());
  for (const PartInfo& part : info.parts) seeds.push_back(part.items[Index(Split::kTrain)]);
  const auto homes = AssignHomes(seeds, std::vector(seeds.size(), std::vector(seeds.size(), true)));
  const auto shares = DivideItems(seeds, homes, info.num_parts());
  std::vector<ItemRange> ranges;
  for (const auto& [part, range] : shares[rank]) ranges.push_back({part, Split::kTrain, range});
  const Labelled training = Unlabelled(graph.List(ranges), info.items(Split::kTrain), 1024);
  Loader loader(graph, sampler, training, {});

  std::vector<int64_t> uses(info.nodes());
  for (int64_t step = 0; step < steps; ++step) {
    std::vector<bool> seen(info.nodes());
    for (const NodeId node : loader.InputNodes(step)) {
      if (!seen[Index(node)] && homes[graph.ranges().Owner(node)] != rank) ++uses[Index(node)];
      seen[Index(node)] = true;
    }
  }
  std::ranges::sort(uses, std::greater());
  return uses;
}

int Run(const Arguments& words) {
  if (words.size() != 4) throw InputError("usage: cache_oracle DATASET FANOUT STEPS ROWS");
  const Dataset dataset(words[0]);
  const GraphInfo& info = dataset.info();
  const DistGraph graph = dataset.MapGraph();
  std::vector<int> fanouts;
  for (const std::string& text : SplitText(words[1], ',')) fanouts.push_back(std::stoi(text));
  const NeighborSampler sampler(graph, {.fanouts = fanouts});
  const int64_t rows = RequireInteger(words[3], 0, info.nodes());
  int64_t total = 0;
  int64_t best = 0;
  for (int rank = 0; rank < info.num_parts(); ++rank) {
    const auto uses = RemoteUses(graph, sampler, rank, RequireInteger(words[2], 1, INT32_MAX));
    for (int64_t i = 0; i < info.nodes(); ++i) {
      total += uses[i];
      best += i < rows ? uses[i] : 0;
    }
  }
  PrintLine(Format(R"({{"uses": {}, "best_hits": {}}})", total, best));
  return 0;
}

}  // namespace
}  // namespace mqgnn

int main(int argc, char** argv) { return mqgnn::RunProgram(argc, argv, mqgnn::Run); }
