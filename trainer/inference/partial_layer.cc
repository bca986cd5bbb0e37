#include "trainer/inference/partial_layer.h"

#include <cmath>

namespace mqgnn {

using enum Operation::Kind;

PartialLayer::PartialLayer(const Model& model, int layer, std::span<const float> weights,
                           const LayerInput& own)
    : model_(model),
      layer_(layer),
      steps_(model.blueprint().layers[layer]),
      weights_(weights),
      own_(own) {
  for (int at = 0; at < std::ssize(steps_); ++at) {
    const Operation& step = steps_[at];
    if (!step.crosses_edges()) continue;
    Crossing& crossing = crossings_.emplace_back(at, Array<float>(own.count * step.width, 0));
    if (step.kind == kMaximum) crossing.winners = Array<int32_t>(own.count * step.width, -1);
    if (step.kind != kAttend) continue;
    crossing.logs = Array<float>(own.count * step.heads, -INFINITY);
    crossing.queries = std::move(model.Compute(layer, {&step.inputs[2], 1}, own, {}, weights)[0]);
  }
}

void PartialLayer::SetSources(const LayerInput& sources) {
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
  if (!wanted.empty()) values = model_.Compute(layer_, wanted, sources, {}, weights_);
  for (auto next = values.begin(); Crossing& crossing : crossings_) {
    const Operation& step = steps_[crossing.operation];
    crossing.rows = sources.rows;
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

Array<float> PartialLayer::Finish(Range destinations) const {
  const int64_t first = destinations.begin;
  std::vector<const float*> given(steps_.size());
  for (const Crossing& crossing : crossings_) {
    given[crossing.operation] = &crossing.output[first * steps_[crossing.operation].width];
  }
  LayerInput some{own_.rows, destinations.size(),
                  own_.destinations.subspan(first, destinations.size())};
  if (some.rows.addresses != nullptr) {
    some.rows.addresses += first;
  } else {
    some.rows.data += first * some.rows.width;
  }
  const int last = static_cast<int>(steps_.size()) - 1;
  Array<float> output = std::move(model_.Compute(layer_, {&last, 1}, some, given, weights_)[0]);
  // It may be a view of what this object owns.
  return steps_.back().crosses_edges() ? Array<float>::CopyOf(output) : std::move(output);
}

}  // namespace mqgnn
