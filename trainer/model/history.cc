#include "trainer/model/history.h"

#include "common/base/chunks.h"
#include "common/comm/lists.h"
#include "common/tables/times.h"

namespace mqgnn {

History HistoryOf(const GraphInfo& graph, const SamplingOptions& options) {
  if (!graph.timed() && (options.uniform_history || !options.window.empty()))
    throw InputError("--history and --window are for a dataset with times, and this one has none");
  History history{.uniform = options.uniform_history};
  if (options.window.empty()) return history;
  try {
    history.window = ParseDuration(options.window, Clock::Of(graph).per_second);
  } catch (const InputError& error) {
    throw InputError("--window: {}", error.what());
  }
  if (!(history.window > 0))
    throw InputError("--window must be longer than 0, or it shows no edge");
  return history;
}

AgeRange FitAges(const Job& job, const Examples& training, const History& history) {
  constexpr int64_t kExamples = 2048;
  constexpr int kOctaves = 128;  // To each side of 1.
  const Examples::Items items = training.items();
  BatchPlan::Step some;
  for (int64_t item = 0; item < std::ssize(items.indices); ++item) {
    if (items.indices[item] % CeilDiv(items.total, kExamples) == 0) some.items.push_back(item);
  }
  const Seeds seeds = training.Take(some);
  // By example, since which nodes merge depends on the ranks.
  std::vector<EventQuery> queries;
  for (int64_t i = 0; i < (seeds.pairs.empty() ? seeds.count : seeds.pairs.size()); ++i) {
    const int64_t row = seeds.pairs.empty() ? i : Index(seeds.pairs[i]);
    queries.push_back({seeds.nodes[row], seeds.times[row]});
  }
  const Events events = job.graph.Recall(queries, {.fanouts = {16}, .window = history.reach()});
  const Array<int64_t> starts = events.Starts();
  std::vector<int64_t> counts(2L * kOctaves + 1);
  for (int64_t i = 0; const EventQuery& query : queries) {
    for (const double time : Within(events.times, {starts[i], starts[i + 1]})) {
      if (time != kAlways)
        ++counts[kOctaves + std::clamp(std::ilogb(query.time - time), -kOctaves, kOctaves)];
    }
    ++i;
  }
  counts = SumOverRanks(job.comm, counts);
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  if (counts.back() == 0) return {};
  const auto age_at = [&](int64_t thousandths) {
    const auto octave = std::ranges::upper_bound(counts, counts.back() * thousandths / 1000);
    return std::ldexp(1, static_cast<int>(octave - counts.begin()) - kOctaves);
  };
  return {age_at(1), 4 * age_at(999)};
}

}  // namespace mqgnn
