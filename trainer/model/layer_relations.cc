// A layer's sum over the relations. The body is recorded once, and runs on the pairs of a relation
// and a destination. A pair without edges still has a term, of the node's own row and the bias.
// Such terms are linear in their weights, so a node gets all of them from one product with the sum
// of those, and only pairs that have edges remain. Where a term is not linear, as in GIN, all
// remain.

#include "trainer/model/layer.h"

namespace mqgnn {
namespace {

using Kind = Operation::Kind;
using Value = Layer::Value;

}  // namespace

Value Layer::SumOverRelations(const std::function<Value()>& body) {
  Require(!in_relation_ && shape_.typed(), "SumOverRelations needs relations, and is not nested");
  const size_t first_operation = operations_.size();
  const size_t first_parameter = parameters_.size();
  in_relation_ = true;
  const Value term = Enter(body());
  in_relation_ = false;
  Require(!At(term).on_sources, "a relation gives rows of the destinations");
  const int stride = static_cast<int>(parameters_.size() - first_parameter);
  for (Operation& step : std::span(operations_).subspan(first_operation))
    step.relation_stride = stride;
  for (const Relation& relation : std::span(relations_).subspan(1)) {
    for (int i = 0; i < stride; ++i) {
      const Parameter first = parameters_[first_parameter + i];
      AddParameter(
          parameters_,
          prefix_ + relation.name + first.name.substr(prefix_.size() + relations_[0].name.size()),
          first.shape, first.initial_bound, first.initial_center);
    }
  }
  std::vector<Value> by_type;
  const std::optional<Value> by_pair = sizes_.every_pair ? term : KeepEdgeTerms(term, by_type);
  std::optional<Value> alone;
  for (const Value each : by_type) alone = Sum(alone, each);
  std::optional<Value> sum;
  for (const std::optional<Value> rows : {by_pair, alone}) {
    if (rows)
      sum = Sum(sum, Append({Kind::kSumGroups,
                             At(*rows).width,
                             false,
                             Grouping::kNone,
                             {rows->operation, -1, -1, -1}}));
  }
  return sum.value();
}

std::optional<Value> Layer::Sum(std::optional<Value> one, std::optional<Value> other) {
  return one && other ? Add(*one, *other) : one ? one : other;
}

bool Layer::VanishesWithoutEdges(Value rows) const {
  return At(rows).crosses_edges() && shape_.rule == AggregationRule::kMean;
}

// `step`, on the destinations' own rows among `sources`, with the sum of their relations' weights.
Value Layer::ByType(Operation step, Value sources) {
  const Value own = Own(sources);
  step.inputs[0] =
      Append({Kind::kGroup, At(own).width, false, Grouping::kByType, {own.operation, -1, -1, -1}})
          .operation;
  step.on_sources = false;
  step.grouping = Grouping::kByType;
  return Append(step);
}

// Returns what remains of `term` for the pairs, if anything. The rest is added to `by_type`.
std::optional<Value> Layer::KeepEdgeTerms(Value term, std::vector<Value>& by_type) {
  Operation step = At(term);
  if (step.kind == Kind::kAdd) {
    const std::optional<Value> first = KeepEdgeTerms(InputOf(term, 0), by_type);
    return Sum(first, KeepEdgeTerms(InputOf(term, 1), by_type));
  }
  if (step.kind == Kind::kLinear) return SplitProduct(term, by_type);
  if (step.kind == Kind::kParameter) {
    by_type.push_back(ByType(step, input()));
    return std::nullopt;
  }
  // A node without edges attends to itself alone.
  if (step.kind == Kind::kAttend && shape_.rule == AggregationRule::kSelfPlusSum) {
    const Value values = InputOf(term);
    if (At(values).kind == Kind::kLinear && At(InputOf(values)).kind == Kind::kGroup) {
      by_type.push_back(ByType(At(values), InputOf(InputOf(values))));
      return Combine(Kind::kSubtract, term, Own(values), step.width);
    }
  }
  shape_.relations.every_pair |= !VanishesWithoutEdges(term);
  return term;
}

// The same for a product, whose input may be several values side by side.
std::optional<Value> Layer::SplitProduct(Value product, std::vector<Value>& by_type) {
  std::vector<Value> parts = {InputOf(product)};
  if (At(parts[0]).kind == Kind::kJoin) parts = {InputOf(parts[0], 0), InputOf(parts[0], 1)};
  const auto is_own = [&](Value part) {
    return At(part).kind == Kind::kOwn && At(InputOf(part)).kind == Kind::kGroup;
  };
  if (!std::ranges::all_of(
          parts, [&](Value part) { return is_own(part) || VanishesWithoutEdges(part); })) {
    shape_.relations.every_pair = true;
    return product;
  }
  Operation step = At(product);
  int bias = std::exchange(step.parameters[1], -1);
  std::optional<Value> by_pair;
  for (const Value part : parts) {
    step.inputs[0] = part.operation;
    step.parameters[1] = is_own(part) ? std::exchange(bias, -1) : -1;
    if (is_own(part)) {
      by_type.push_back(ByType(step, InputOf(InputOf(part))));
    } else {
      by_pair = Sum(by_pair, Append(step));
    }
    step.first_column += At(part).width;
  }
  step.kind = Kind::kParameter;
  step.parameters = {-1, bias};
  if (bias >= 0) by_type.push_back(ByType(step, input()));
  return by_pair;
}

}  // namespace mqgnn
