#include "trainer/explain/details.h"

#include <nlohmann/json.hpp>

#include "common/comm/lists.h"
#include "trainer/explain/importance.h"
#include "trainer/explain/score_sheet.h"

namespace mqgnn {
namespace {

// Where the nodes of an example are among the seeds'.
std::vector<int64_t> RowsOf(const Seeds& seeds, int64_t example) {
  const auto& [columns, offsets, entries] = seeds.readout;
  if (offsets.empty()) return {example};
  const int64_t each = seeds.readout.rows() / seeds.count;
  std::vector<int64_t> rows;
  for (const auto& entry :
       Within(entries, {offsets[each * example], offsets[each * (example + 1)]}))
    rows.push_back(Index(entry.column));
  return rows;
}

// As the model sees them, and so as of their times.
std::vector<uint32_t> DegreesOf(const DistGraph& graph, const Seeds& seeds,
                                const History& history) {
  if (seeds.count == 0) return {};
  if (seeds.times.empty()) {
    const Array<uint32_t> degrees = graph.Sample(seeds.nodes, {.fanout = 0}).degrees;
    return {degrees.begin(), degrees.end()};
  }
  std::vector<EventQuery> queries;
  queries.reserve(seeds.nodes.size());
  for (int64_t at = 0; at < seeds.nodes.size(); ++at)
    queries.push_back({seeds.nodes[at], seeds.times[at]});
  const Events events = graph.Recall(queries, {.fanouts = {0}, .window = history.reach()});
  std::vector<uint32_t> degrees(queries.size());
  for (size_t at = 0; at < degrees.size(); ++at) {
    for (const EventRun run : Within(events.runs, {events.offsets[at], events.offsets[at + 1]}))
      degrees[at] += run.visible;
  }
  return degrees;
}

}  // namespace

bool Details::Suit(const Task& task, const Metric& metric) {
  return !metric.needs_all_nodes() && !metric.ranks_links() &&
         task.calibration().link_loss == LinkLoss::kSigmoid;
}

Details::Details(const Job& job, const Task& task, const Metric& metric, const Seeds& seeds)
    : job_(job), task_(task), metric_(metric), seeds_(seeds) {
  const int64_t width = task.spec().classes;
  const int64_t most = std::min((int64_t{1} << 21) / std::max<int64_t>(width, 2),
                                job.LeastMemory(kResultShare) / (128 + 24 * width));
  const Rows ordinals = job.graph.Read(seeds.nodes, kOrdinalColumn);
  for (int64_t example = 0; example < seeds.count; ++example) {
    RandomKey key = RandomKey::For(Purpose::kEvaluation, 1);
    for (const int64_t row : RowsOf(seeds, example)) {
      key = key.With(ordinals.As<int64_t>()[row]);
      if (!seeds.times.empty()) key = key.With(std::bit_cast<int64_t>(seeds.times[row]));
    }
    if (key.Uniform(0) * static_cast<double>(seeds.global_count) >= static_cast<double>(most))
      continue;
    kept_.push_back(example);
    draws_.push_back(key.Uniform(0));
  }
  outputs_.resize(kept_.size() * width);
}

void Details::Add(int64_t example, std::span<const float> outputs) {
  const auto place = std::ranges::lower_bound(kept_, example);
  if (place != kept_.end() && *place == example)
    std::ranges::copy(outputs, &outputs_[(place - kept_.begin()) * outputs.size()]);
}

nlohmann::ordered_json Details::Finish(const Model& model, std::span<const float> weights) const {
  const ModelSpec& spec = task_.spec();
  const Seeds some = PickExamples(seeds_, kept_);
  const std::vector<uint32_t> degrees = DegreesOf(job_.graph, some, task_.calibration().history);
  ScoreSheet sheet{spec, task_.calibration(), metric_, task_.label_names()};
  std::vector<ScoreSheet::Example> examples;
  std::vector<float> targets;
  for (int64_t at = 0; const int64_t example : kept_) {
    const std::vector<int64_t> rows = RowsOf(some, at);
    const auto degree = [&](int64_t row) { return degrees[row]; };
    examples.push_back(
        {draws_[at++], some.times.empty() ? kAlways : some.times[rows[0]],
         spec.pools() ? std::ssize(rows) : degree(std::ranges::min(rows, {}, degree)),
         seeds_.labels.empty() ? 0 : seeds_.labels[example]});
    if (seeds_.labels.empty())
      std::copy_n(&seeds_.targets[example * spec.classes], spec.classes,
                  std::back_inserter(targets));
  }
  sheet.examples = ToFirstRank(job_.comm, std::move(examples)).values;
  sheet.outputs = ToFirstRank(job_.comm, outputs_).values;
  sheet.targets = ToFirstRank(job_.comm, std::move(targets)).values;
  nlohmann::ordered_json all = sheet.ToJson();
  all["of"] = seeds_.global_count;
  all["per_second"] = spec.timed ? Clock::Of(job_.graph.info()).per_second : 0;
  if (weights.empty()) return all;
  constexpr int64_t kExplained = 128;
  std::vector<int64_t> few;
  std::vector<float> outputs;
  for (int64_t at = 0; at < some.count; ++at) {
    if (draws_[at] * static_cast<double>(seeds_.global_count) >= kExplained) continue;
    few.push_back(at);
    std::copy_n(&outputs_[at * spec.classes], spec.classes, std::back_inserter(outputs));
  }
  all["importance"] = WhatMatters(job_, model, weights, PickExamples(some, few), outputs);
  return all;
}

}  // namespace mqgnn
