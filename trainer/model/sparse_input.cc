#include "trainer/model/sparse_input.h"

#include <map>

namespace mqgnn {
namespace {

using enum Operation::Kind;

// By operation: whether it is the input, picked, summed or cut. Nothing if such a one has another
// use than in a product.
std::optional<std::vector<bool>> FindRawInput(const std::vector<Operation>& layer) {
  std::vector<bool> raw = {true};
  for (const Operation& step : std::span(layer).subspan(1)) {
    const auto is_raw = [&](int at) { return at >= 0 && raw[at]; };
    const int64_t count = std::ranges::count_if(step.inputs, is_raw);
    raw.push_back(step.kind == kJoin ? count == 2
                  : step.kind == kAggregate
                      ? step.inputs[0] == 0
                      : count == 1 && (step.kind == kOwn || step.kind == kColumns));
    const bool multiplies =
        step.kind == kLinear || step.kind == kHeadScores || step.kind == kParameter;
    if (step.grouping != Operation::Grouping::kNone || step.kind == kSummary ||
        (count > 0 && !raw.back() && !multiplies))
      return std::nullopt;
  }
  return raw.back() ? std::nullopt : std::optional(raw);
}

class Rewriter {
 public:
  // `width` is that of all products together, which a first run finds.
  Rewriter(const Blueprint& plan, const std::vector<bool>& raw, int64_t width)
      : plan_(plan),
        old_(plan.layers[0]),
        width_(width),
        record_{{.width = width, .on_sources = true}} {
    if (plan.shapes[0].summed) Sums();
    std::vector<int> places(old_.size());
    for (size_t at = 0; at < old_.size(); ++at) {
      if (raw[at]) continue;
      Operation step = old_[at];
      const int input = step.inputs[0];
      for (int& each : step.inputs) each = each < 0 ? -1 : places[each];
      if (raw[input] && step.kind == kLinear) {
        places[at] = WithBias(Product(input, step.parameters[0], 0), step.parameters[1]);
        continue;
      }
      if (raw[input] && step.kind == kHeadScores)
        step.inputs[0] = Product(input, std::exchange(step.parameters[1], -1), 0);
      places[at] = Append(step);
    }
  }

  const std::vector<Operation>& record() const { return record_; }
  const std::vector<InputFactor>& factors() const { return factors_; }
  int64_t width() const { return taken_; }

 private:
  int Append(const Operation& step) {
    record_.push_back(step);
    return static_cast<int>(record_.size()) - 1;
  }
  int Append(Operation::Kind kind, int64_t width, int one, int other = -1) {
    const bool on_sources = record_[one].on_sources && kind != kOwn && kind != kAggregate;
    return Append(
        {.kind = kind, .width = width, .on_sources = on_sources, .inputs = {one, other, -1, -1}});
  }

  int Sums() {
    if (sums_ < 0) sums_ = Append(kAggregate, TermsOf(plan_.shapes[0].rule) * width_, 0);
    return sums_;
  }

  int WithBias(int rows, int bias) {
    if (bias < 0) return rows;
    const int each = Append(kParameter, record_[rows].width, rows);
    record_[each].parameters[1] = bias;
    return Append(kAdd, record_[rows].width, rows, each);
  }

  // The columns of `rows`, from `first` on, where the input has met that factor.
  int Pick(int rows, int64_t first, InputFactor factor) {
    const int64_t outputs = plan_.parameters[factor.weight].shape[0];
    const auto [known, added] = offsets_.try_emplace({factor.weight, factor.first_column}, taken_);
    if (added) {
      factors_.push_back(factor);
      taken_ += outputs;
    }
    const int picked = Append(kColumns, outputs, rows);
    record_[picked].first_column = first + known->second;
    return picked;
  }

  // A raw operation's rows times a weight's columns from `first` on.
  int Product(int raw, int weight, int64_t first) {
    const Operation& step = old_[raw];
    const int64_t outputs = plan_.parameters[weight].shape[0];
    const auto add = [&](int one, int other) { return Append(kAdd, outputs, one, other); };
    if (step.kind == kInput) return Pick(0, 0, {weight, first});
    if (step.kind == kOwn) return Append(kOwn, outputs, Product(step.inputs[0], weight, first));
    if (step.kind == kJoin) {
      const int left = Product(step.inputs[0], weight, first);
      return add(left, Product(step.inputs[1], weight, first + old_[step.inputs[0]].width));
    }
    const int64_t features = old_[0].width;
    const int own = Pick(Sums(), step.first_column / features * width_, {weight, first});
    return step.width == features ? own
                                  : add(own, Pick(Sums(), width_, {weight, first + features}));
  }

  const Blueprint& plan_;
  const std::vector<Operation>& old_;
  int64_t width_;
  std::vector<Operation> record_;
  std::vector<InputFactor> factors_;
  std::map<std::pair<int, int64_t>, int64_t> offsets_;
  int64_t taken_ = 0;
  int sums_ = -1;
};

}  // namespace

void MultiplyInputFirst(Blueprint& plan) {
  const std::optional<std::vector<bool>> raw = FindRawInput(plan.layers[0]);
  if (!raw) return;
  const Rewriter rewritten(plan, *raw, Rewriter(plan, *raw, 0).width());
  const LayerShape before = plan.shapes[0];
  plan.shapes[0] = {.rule = before.rule,
                    .input_width = rewritten.width(),
                    .output_width = before.output_width,
                    .summed = before.summed};
  plan.input_factors = rewritten.factors();
  plan.layers[0] = rewritten.record();
  plan.learns_inputs = true;
  MeasureRecord(plan.layers[0], plan.shapes[0]);
}

}  // namespace mqgnn
