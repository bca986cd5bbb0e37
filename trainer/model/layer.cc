#include "trainer/model/layer.h"

#include <cmath>
#include <functional>
#include <numeric>

#include "common/base/error.h"

namespace mqgnn {
namespace {

using Kind = Operation::Kind;
using Value = Layer::Value;

double Glorot(int64_t inputs, int64_t outputs) {
  return std::sqrt(6 / static_cast<double>(inputs + outputs));
}

}  // namespace

int AddParameter(std::vector<Parameter>& parameters, std::string name, std::vector<int64_t> shape,
                 double bound, float center) {
  const int64_t begin = parameters.empty() ? 0 : parameters.back().values.end;
  const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  parameters.push_back({std::move(name),
                        std::move(shape),
                        {begin, begin + count},
                        static_cast<float>(bound),
                        center});
  return static_cast<int>(parameters.size()) - 1;
}

Layer::Layer(const Sizes& sizes, std::vector<Relation> relations, std::string prefix,
             std::vector<Parameter>& parameters)
    : sizes_(sizes),
      relations_(std::move(relations)),
      prefix_(std::move(prefix)),
      parameters_(parameters),
      operations_{{.width = sizes.inputs, .on_sources = true}} {}

void Layer::Require(bool holds, const char* rule) const {
  if (!holds) throw Error("the model's {}* is ill-formed: {}", prefix_, rule);
}

int Layer::Declare(const std::string& name, std::vector<int64_t> shape, double bound,
                   float center) {
  std::string whole = prefix_ + scope_ + name;
  Require(std::ranges::count(parameters_, whole, &Parameter::name) == 0,
          "two parameters have one name");
  return AddParameter(parameters_, std::move(whole), std::move(shape), bound, center);
}

Value Layer::Record(Kind kind, Value from, int64_t width, bool on_sources) {
  operations_.push_back({.kind = kind,
                         .width = width,
                         .on_sources = on_sources,
                         .inputs = {from.operation, -1, -1},
                         .relation = relation_,
                         .heads = sizes_.heads});
  return {static_cast<int>(operations_.size()) - 1};
}

Value Layer::Own(Value rows) {
  Require(At(rows).on_sources, "Own takes rows of the sources");
  return Record(Kind::kOwn, rows, At(rows).width, false);
}

Value Layer::Linear(const std::string& name, Value rows, Start start, bool bias) {
  return LinearTo(sizes_.outputs, name, rows, start, bias);
}

Value Layer::HiddenLinear(const std::string& name, Value rows, Start start) {
  return LinearTo(sizes_.hidden, name, rows, start, true);
}

Value Layer::LinearTo(int64_t outputs, const std::string& name, Value rows, Start start,
                      bool bias) {
  const int64_t width = At(rows).width;
  // Terms that stand side by side start as so many layers would.
  const bool joined = At(rows).kind == Kind::kJoin;
  const int64_t inputs = width / (joined                              ? 2
                                  : At(rows).kind == Kind::kAggregate ? TermsOf(sizes_.rule)
                                                                      : 1);
  const double bound = start == Start::kFanIn ? 1 / std::sqrt(inputs) : Glorot(inputs, outputs);
  const Value out = Record(Kind::kLinear, rows, outputs, At(rows).on_sources);
  operations_.back().parameters = {
      Declare(name + "weight", {outputs, width}, bound),
      bias ? Declare(name + "bias", {outputs}, start == Start::kFanIn ? bound : 0) : -1};
  return out;
}

Value Layer::BinaryLinear() {
  const Value out = Linear("", input(), Start::kGlorot);
  operations_.back().kind = Kind::kBinaryLinear;
  return out;
}

Value Layer::HeadScores(const std::string& name, Value linear) {
  const Operation product = At(linear);
  Require(product.kind == Kind::kLinear && product.parameters[1] < 0,
          "HeadScores takes a Linear without bias");
  // The vector is folded into the weight, so the wide product needs no second gradient.
  const Value out =
      Record(Kind::kHeadScores, {product.inputs[0]}, sizes_.heads, product.on_sources);
  const int64_t width = product.width / sizes_.heads;
  operations_.back().parameters = {
      product.parameters[0], Declare(name, {sizes_.heads, width}, Glorot(sizes_.heads, width))};
  return out;
}

Value Layer::Across(Kind kind, Value rows, int64_t width) {
  Require(At(rows).on_sources, "only rows of the sources can cross the edges");
  Require(kind == Kind::kAggregate || TermsOf(sizes_.rule) == 1,
          "attention and the maximum need a rule of one term");
  return Record(kind, rows, width, false);
}

Value Layer::Aggregate(Value rows) {
  return Across(Kind::kAggregate, rows, TermsOf(sizes_.rule) * At(rows).width);
}

Value Layer::Maximum(Value rows) { return Across(Kind::kMaximum, rows, At(rows).width); }

Value Layer::Attend(Scoring scoring, Value queries, Value keys, Value values) {
  const int64_t width = At(values).width;
  const int64_t key_width = scoring == Scoring::kAdditive ? sizes_.heads : width;
  Require(At(keys).on_sources && !At(queries).on_sources,
          "keys are of the sources, and queries of the destinations");
  Require(
      At(keys).width == key_width && At(queries).width == key_width && width % sizes_.heads == 0,
      "queries, keys and values must fit the heads");
  std::vector<int> before = {queries.operation};
  while (!before.empty()) {
    const Operation& step = operations_[before.back()];
    before.pop_back();
    Require(!step.crosses_edges(), "a query cannot depend on the neighbours");
    std::ranges::copy_if(step.inputs, std::back_inserter(before), [](int at) { return at >= 0; });
  }
  const Value out = Across(Kind::kAttend, values, width);
  Operation& attend = operations_.back();
  attend.inputs = {values.operation, keys.operation, queries.operation};
  attend.scoring = scoring;
  if (scoring == Scoring::kDynamic) {
    const int64_t piece = width / sizes_.heads;
    attend.parameters[0] = Declare("attention", {sizes_.heads, piece}, Glorot(sizes_.heads, piece));
  }
  return out;
}

Value Layer::Combine(Kind kind, Value one, Value other, int64_t width) {
  Require(At(one).on_sources == At(other).on_sources,
          "rows of the sources and of the destinations do not mix");
  const Value out = Record(kind, one, width, At(one).on_sources);
  operations_.back().inputs[1] = other.operation;
  return out;
}

Value Layer::Add(Value one, Value other) {
  Require(At(one).width == At(other).width, "Add takes rows of one width");
  return Combine(Kind::kAdd, one, other, At(one).width);
}

Value Layer::Join(Value left, Value right) {
  return Combine(Kind::kJoin, left, right, At(left).width + At(right).width);
}

Value Layer::Relu(Value rows) {
  return Record(Kind::kRelu, rows, At(rows).width, At(rows).on_sources);
}

Value Layer::Bias(Value rows) {
  const Value out = Record(Kind::kBias, rows, At(rows).width, At(rows).on_sources);
  operations_.back().parameters[1] = Declare("bias", {At(rows).width}, 0);
  return out;
}

Value Layer::Normalize(Value rows) {
  const Value out = Record(Kind::kNormalize, rows, At(rows).width, At(rows).on_sources);
  operations_.back().parameters = {Declare("norm.weight", {At(rows).width}, 0, 1),
                                   Declare("norm.bias", {At(rows).width}, 0)};
  return out;
}

Value Layer::Activate(Value rows) {
  Require(!At(rows).on_sources, "dropout is for rows of the destinations");
  return Record(Kind::kActivate, rows, At(rows).width, false);
}

Value Layer::OfCurrentType(Value rows) {
  Require(!At(rows).on_sources, "a relation gives rows of the destinations");
  const Value out = Record(Kind::kOfType, rows, At(rows).width, false);
  operations_.back().ordinals = relations_[relation_].targets;
  return out;
}

std::vector<Operation> Layer::Finish(Value output) {
  Require(output.operation + 1 == std::ssize(operations_) && !At(output).on_sources &&
              At(output).width == outputs(),
          "its last step must give outputs() values for each destination");
  return std::move(operations_);
}

}  // namespace mqgnn
