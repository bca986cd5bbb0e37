#include "trainer/infer/partial_layer.h"

#include "common/base/chunks.h"

namespace mqgnn {

using enum Operation::Kind;

std::vector<Array<float>> PartialLayer::OwnValues(
    const Sums& sums, std::span<const int> operations,
    const std::map<int, std::span<const float>>& given) {
  return runner_.Values(
      layer_, operations,
      {.rows = sums.destinations, .edges = &sums.layout, .summaries = sums.layout.summaries.data()},
      {{.rows = sums.own}, sums.destinations}, given);
}

// It completes the layout, as if the destinations were all the sources.
void PartialLayer::Begin(Sums& sums) {
  LayerEdges& layout = sums.layout;
  if (shape_.typed()) {
    SparseMatrix& selves = layout.selves.forward = SelvesOf(layout.pairs.picks.forward);
    if (shape_.relations.spreads) layout.sources = Spread(selves, layout.pairs);
  }
  const int64_t count = shape_.typed() ? layout.selves.forward.rows() : sums.destinations;
  for (int at = 0; at < std::ssize(steps_); ++at) {
    const Operation& step = steps_[at];
    if (!step.crosses_edges()) continue;
    // Projected sources are narrower than the record says.
    const int64_t width =
        shape_.summed ? TermsOf(shape_.rule) * sources_.rows.rows.width : step.width;
    Sums::Partial& partial = sums.partials[at] = {Array<float>(count * width, 0)};
    if (step.kind == kMaximum) partial.winners = Array<int32_t>(count * step.width, -1);
    if (step.kind != kAttend) continue;
    partial.logs = Array<float>(count * step.heads, -INFINITY);
    partial.asked = OwnValues(sums, std::span(step.inputs).subspan(2, step.inputs[3] < 0 ? 1 : 2));
  }
}

void PartialLayer::SetSources(RowsView sources, int64_t count) {
  sources_ = {{.rows = sources}, count};
  values_.clear();
  if (!ComputesByEdge()) return ComputeSources(nullptr);
  together_ = std::move(runner_.Values(layer_, std::array{0}, {}, sources_)[0]);
  sources_.rows.rows = {.data = together_.data(), .width = shape_.input_width};
}

void PartialLayer::ComputeSources(const LayerEdges* edges) {
  std::vector<int> wanted;
  for (const Operation& step : steps_) {
    // The input itself is summed in place.
    if (step.crosses_edges() && (step.kind != kAggregate || step.inputs[0] != 0))
      wanted.push_back(step.inputs[0]);
    if (step.kind == kAttend) wanted.push_back(step.inputs[1]);
  }
  if (wanted.empty()) return;
  for (size_t i = 0;
       Array<float>& value : runner_.Values(layer_, wanted, {.edges = edges}, sources_))
    values_[wanted[i++]] = std::move(value);
}

// A hub's EdgeRows are taken a few at a time.
void PartialLayer::Add(Sums& sums, LayerEdges edges) {
  if (sums.partials.empty()) Begin(sums);
  if (shape_.edge_width == 0) return Cross(sums, std::move(edges));
  const int64_t floats = shape_.source_floats + shape_.relations.spread_floats;
  for (const Range rows : Chunks(edges.forward.columns, CeilDiv(memory_, 4 * floats))) {
    LayerEdges some{{SliceColumns(edges.forward, rows)}};
    some.by_edge = SliceRows(edges.by_edge, rows, shape_.edge_width);
    if (!some.forward.entries.empty()) Cross(sums, std::move(some));
  }
}

void PartialLayer::Cross(Sums& sums, LayerEdges given) {
  SparseMatrix& edges = given.forward;
  if (shape_.relations.spreads) given.sources = Spread(edges, sums.layout.pairs);
  if (ComputesByEdge()) ComputeSources(&given);
  for (auto& [at, partial] : sums.partials) {
    const Operation& step = steps_[at];
    const float* values = values_[step.inputs[0]].data();
    if (step.kind == kAggregate) {
      const RowsView rows{.data = values, .width = steps_[step.inputs[0]].width};
      SparseProduct(edges, step.inputs[0] == 0 ? sources_.rows.rows : rows, partial.output.data(),
                    Output::kAdd);
    } else if (step.kind == kMaximum) {
      TakeMaximumMore(edges, {step.width, values, partial.output.data(), partial.winners.data()});
    } else {
      AttendMore(edges,
                 {step.scoring, step.heads, step.width / step.heads, partial.asked.front().data(),
                  values_[step.inputs[1]].data(), values, partial.asked.back().data(),
                  partial.output.data(), partial.logs.data(), shape_.typed()});
    }
  }
  if (ComputesByEdge()) values_.clear();
}

void PartialLayer::Finish(Sums sums, LayerEdges last_edges, float* output) {
  const int64_t count = sums.destinations;
  const Piece piece{.rows = count, .summaries = sums.layout.summaries.data()};
  if (sums.partials.empty() && shape_.summed)  // Its chain sums as it goes.
    return runner_.Forward(layer_, 0, piece, {{&last_edges.forward, sources_.rows.rows}, count},
                           output);
  Add(sums, std::move(last_edges));
  if (shape_.summed) {
    const Array<float>& all = sums.partials.at(Layer::kSums).output;
    const RowsView rows{.data = all.data(), .width = all.size() / count};
    return runner_.Forward(layer_, 0, piece, {{.rows = rows}, count}, output);
  }
  std::map<int, std::span<const float>> given;
  for (const auto& [at, partial] : sums.partials) given[at] = partial.output;
  std::ranges::copy(OwnValues(sums, std::array{static_cast<int>(steps_.size()) - 1}, given)[0],
                    output);
}

}  // namespace mqgnn
