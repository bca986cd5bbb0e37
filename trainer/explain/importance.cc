#include "trainer/explain/importance.h"

#include <nlohmann/json.hpp>

#include "common/graph/node_types.h"
#include "trainer/explain/effects.h"
#include "trainer/run/model_file.h"

namespace mqgnn {
namespace {

nlohmann::ordered_json SharesOf(const std::map<std::string, double>& sums) {
  constexpr size_t kMost = 20;
  std::vector<std::pair<double, std::string>> sorted;
  double total = 0;
  for (const auto& [name, sum] : sums) {
    sorted.emplace_back(-sum, name);
    total += sum;
  }
  std::ranges::sort(sorted);
  nlohmann::ordered_json all = nlohmann::ordered_json::array();
  for (const auto& [sum, name] : std::span(sorted).first(std::min(kMost, sorted.size())))
    all.push_back({{"name", name}, {"share", -sum / total}});
  return all;
}

}  // namespace

nlohmann::ordered_json WhatMatters(const Job& job, const Model& model,
                                   std::span<const float> weights, const Seeds& examples,
                                   std::span<const float> outputs) {
  const GraphInfo& info = job.graph.info();
  if (!model.spec().kind().reads_edges ||
      (FeatureNamesOf(info).empty() && info.edge_types.size() < 2 && model.spec().summary == 0 &&
       model.spec().edge_features == 0))
    return nullptr;
  std::vector<float> direction;
  for (const Range row : Chunks(std::ssize(outputs), model.spec().classes)) {
    // Of two classes it is always the second, or examples would cancel in the rows that they share.
    const bool two = model.spec().label_kind == LabelKind::kClass && row.size() == 2;
    std::ranges::copy(two ? std::vector<float>{-1, 1} : DirectionOf(model, Within(outputs, row)),
                      std::back_inserter(direction));
  }
  std::map<std::string, double> columns;
  std::map<std::string, double> relations;
  // With times nothing is sampled, so the first example shows how many fit at once.
  const int64_t most =
      EdgesThatFit(model, model.spec().timed ? 30'000 : 10'000, job.memory.Of(kResultShare));
  for (Range some{0, model.spec().timed ? 1 : examples.count}; some.begin < examples.count;) {
    const int64_t width = model.spec().classes;
    const Effects effects = EffectsOn(job.graph, model, weights, PickExamples(examples, some),
                                      Within(direction, {some.begin * width, some.end * width}),
                                      {.steps = 3, .most_edges = most});
    const int64_t next =
        std::clamp<int64_t>(most * some.size() / effects.drawn, 1, 8 * some.size());
    some = {some.end, std::min(examples.count, some.end + next)};
    for (const auto& [key, sum] : effects.features.by_column)
      columns[ColumnNameOf(info, key.first, key.second)] += sum;
    for (const EdgeEffect& edge :
         info.edge_types.size() > 1 ? effects.edges : std::vector<EdgeEffect>())
      relations[info.edge_types[GivenTypeOf(info, edge.type)].name] += std::abs(edge.effect);
  }
  std::array<std::map<std::string, double>, 2> all;
  for (const std::string& text :
       GatherStrings(job.comm, nlohmann::json::array({columns, relations}).dump())) {
    const auto own =
        nlohmann::json::parse(text).get<std::array<std::map<std::string, double>, 2>>();
    for (const size_t list : {0, 1}) {
      for (const auto& [name, sum] : own[list]) all[list][name] += sum;
    }
  }
  return {{"examples", SumOverRanks(job.comm, std::vector{examples.count})[0]},
          {"columns", SharesOf(all[0])},
          {"relations", SharesOf(all[1])}};
}

}  // namespace mqgnn
