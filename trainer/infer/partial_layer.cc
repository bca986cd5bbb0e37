#include "trainer/infer/partial_layer.h"

#include <cmath>

namespace mqgnn {

using enum Operation::Kind;

PartialLayer::PartialLayer(const Model& model, int layer, std::span<const float> weights,
                           std::span<const Ordinal> destinations, RowsView own)
    : model_(model),
      layer_(layer),
      steps_(model.blueprint().layers[layer]),
      weights_(weights),
      runner_(model, weights),
      destinations_(destinations),
      own_(own) {
  const int64_t count = std::ssize(destinations);
  for (int at = 0; at < std::ssize(steps_); ++at) {
    const Operation& step = steps_[at];
    if (!step.crosses_edges()) continue;
    Crossing& crossing = crossings_.emplace_back(at, Array<float>(count * step.width, 0));
    if (step.kind == kMaximum) crossing.winners = Array<int32_t>(count * step.width, -1);
    if (step.kind != kAttend) continue;
    crossing.logs = Array<float>(count * step.heads, -INFINITY);
    crossing.queries = ValueOf(step.inputs[2], {0, count});
  }
}

Array<float> PartialLayer::ValueOf(int operation, Range positions,
                                   std::span<const float* const> given) {
  RowsView rows = own_;
  if (rows.addresses != nullptr) {
    rows.addresses += positions.begin;
  } else {
    rows.data += positions.begin * rows.width;
  }
  const Piece piece{positions.size(), destinations_.subspan(positions.begin, positions.size())};
  return std::move(
      runner_.Values(layer_, {&operation, 1}, piece, {{.rows = rows}, piece.rows}, given)[0]);
}

void PartialLayer::SetSources(RowsView sources, int64_t count) {
  const auto in_place = [](const Operation& step) {
    return step.kind == kAggregate && step.inputs[0] == 0;
  };
  std::vector<int> wanted;
  for (Crossing& crossing : crossings_) {
    const Operation& step = steps_[crossing.operation];
    crossing.values = {};
    crossing.keys = {};
    if (!in_place(step)) wanted.push_back(step.inputs[0]);
    if (step.kind == kAttend) wanted.push_back(step.inputs[1]);
  }
  std::vector<Array<float>> values;
  if (!wanted.empty()) values = runner_.Values(layer_, wanted, {}, {{.rows = sources}, count});
  for (auto next = values.begin(); Crossing& crossing : crossings_) {
    const Operation& step = steps_[crossing.operation];
    crossing.rows = sources;
    if (in_place(step)) continue;
    crossing.values = std::move(*next++);
    crossing.rows = {.data = crossing.values.data(), .width = steps_[step.inputs[0]].width};
    if (step.kind == kAttend) crossing.keys = std::move(*next++);
  }
}

void PartialLayer::AddEdges(int64_t first, const std::function<SparseMatrix(int)>& edges_of) {
  for (Crossing& crossing : crossings_) {
    const Operation& step = steps_[crossing.operation];
    const SparseMatrix edges = edges_of(step.relation);
    float* output = &crossing.output[first * step.width];
    if (step.kind == kAggregate) {
      SparseProduct(edges, crossing.rows, output, Output::kAdd);
    } else if (step.kind == kMaximum) {
      TakeMaximum(
          nullptr, edges,
          {step.width, crossing.values.data(), output, &crossing.winners[first * step.width]},
          Output::kAdd);
    } else {
      const int vector = step.parameters[0];
      Attend(nullptr, edges,
             {.scoring = step.scoring,
              .heads = step.heads,
              .width = step.width / step.heads,
              .queries = &crossing.queries[first * steps_[step.inputs[2]].width],
              .keys = crossing.keys.data(),
              .values = crossing.values.data(),
              .vector = vector < 0 ? nullptr
                                   : &weights_[model_.blueprint().parameters[vector].values.begin],
              .output = output,
              .logs = &crossing.logs[first * step.heads]},
             Output::kAdd);
    }
  }
}

Array<float> PartialLayer::Finish(Range destinations) {
  const int64_t first = destinations.begin;
  std::vector<const float*> given(steps_.size());
  for (const Crossing& crossing : crossings_) {
    given[crossing.operation] = &crossing.output[first * steps_[crossing.operation].width];
  }
  Array<float> output = ValueOf(static_cast<int>(steps_.size()) - 1, destinations, given);
  // It may be a view of what this object owns.
  return steps_.back().crosses_edges() ? Array<float>::CopyOf(output) : std::move(output);
}

}  // namespace mqgnn
