#include "common/kernels/plain.h"

#include <deque>
#include <functional>
#include <numeric>

#include "common/base/chunks.h"
#include "common/kernels/attention.h"

namespace mqgnn {
namespace {

// A value, and the gradient that it has gathered.
struct Number {
  double value = 0;
  double gradient = 0;
  float* owner = nullptr;  // Where the gradient belongs, if anywhere.
};
using Numbers = std::vector<Number*>;

// Notes each number's derivatives as it is worked out, so the backward pass needs no formulas.
class Tape {
 public:
  Number* Leaf(double value, float* owner = nullptr) {
    return &numbers_.emplace_back(value, 0, owner);
  }
  // A function of `from` with that value and slope.
  Number* Map(Number* from, double value, double slope) {
    Number* out = Leaf(value);
    links_.push_back({out, from, slope});
    return out;
  }
  // Before any use of `sum`.
  void AddProduct(Number* sum, Number* one, Number* other) {
    sum->value += one->value * other->value;
    links_.push_back({sum, one, other->value});
    links_.push_back({sum, other, one->value});
  }
  void Add(Number* sum, Number* term, double factor = 1) { AddProduct(sum, term, Leaf(factor)); }
  Number* Dot(std::span<Number* const> one, std::span<Number* const> other) {
    Number* sum = Leaf(0);
    for (size_t i = 0; i < one.size(); ++i) AddProduct(sum, one[i], other[i]);
    return sum;
  }

  void Backward() {
    for (const Link& link : links_ | std::views::reverse)
      link.from->gradient += link.slope * link.to->gradient;
    for (const Number& number : numbers_) {
      if (number.owner != nullptr) *number.owner += static_cast<float>(number.gradient);
    }
  }

 private:
  struct Link {
    Number* to;
    Number* from;
    double slope;
  };

  std::deque<Number> numbers_;
  std::vector<Link> links_;
};

float ValueAt(const SummedRows& input, int64_t row, int64_t column) {
  if (!input.paired) return input.rows.row(row)[column];
  return ToFloat(
      std::bit_cast<std::array<Bfloat16, 2>>(input.rows.row(row)[column / 2])[column % 2]);
}

std::vector<float> RowOf(const SummedRows& input, int64_t row, int64_t width) {
  std::vector<float> values(width);
  for (int64_t at = 0; at < width; ++at) {
    const int64_t part = (row * width + at) / input.width();
    const int64_t column = at % input.width();
    if (input.matrix == nullptr) {
      values[at] = ValueAt(input, part, column);
      continue;
    }
    double sum = 0;
    for (const auto [source, weight] : Within(
             input.matrix->entries, {input.matrix->offsets[part], input.matrix->offsets[part + 1]}))
      sum += double{weight} * ValueAt(input, Index(source), column);
    values[at] = static_cast<float>(sum);
  }
  return values;
}

void WriteRow(std::span<const float> values, float* all, int64_t row, bool paired) {
  const int64_t width = std::ssize(values);
  if (!paired) return void(std::ranges::copy(values, all + row * width));
  for (int64_t at = 0; at < width; at += 2) {
    all[(row * width + at) / 2] =
        std::bit_cast<float>(std::array{ToBfloat16(values[at]), ToBfloat16(values[at + 1])});
  }
}

// One row of a chain.
class PlainRow {
 public:
  PlainRow(const Chain& chain, std::span<const int> relations, int64_t row,
           std::span<float* const> gradients)
      : chain_(chain), relations_(relations), row_(row) {
    for (const Chain::Step& step : chain.steps) {
      float* gradient = gradients.empty() ? nullptr : gradients[steps_.size()];
      if (const auto* read = step.as<Chain::Read>()) {
        float* own = nullptr;
        if (read->learns && gradient != nullptr)
          own = learning_.emplace_back(std::vector<float>(step.width), gradient, read->rows.paired)
                    .values.data();
        steps_.push_back(Given(RowOf(read->rows, row, step.width), own, 0));
      }
      if (const auto* attend = step.as<Chain::Attend>())
        steps_.push_back(Attend(*attend, attend->learns ? gradient : nullptr));
      if (const auto* combine = step.as<Chain::Combine>())
        steps_.push_back(Combine(*combine, step.width));
    }
  }

  const Numbers& result() const { return steps_.back(); }
  void Backward() {
    tape_.Backward();
    for (const auto& [values, all, paired] : learning_) WriteRow(values, all, row_, paired);
  }

 private:
  struct ReadGradient {
    std::vector<float> values;
    float* all;
    bool paired;
  };

  // Their gradient is that row of `gradients`.
  Numbers Given(std::span<const float> values, float* gradients, int64_t row) {
    Numbers out;
    for (size_t at = row * values.size(); const float value : values)
      out.push_back(tape_.Leaf(value, gradients != nullptr ? &(gradients[at++] = 0) : nullptr));
    return out;
  }

  void AddParameter(Number* sum, const Chain::Parameter& parameter, int64_t first) {
    for (const int relation : relations_) {
      const int64_t at = first + relation * parameter.relation_stride;
      float* owner = parameter.gradient != nullptr ? parameter.gradient + at : nullptr;
      tape_.Add(sum, tape_.Leaf(parameter.values[at], owner));
    }
  }
  Number* ParameterAt(const Chain::Parameter& parameter, int64_t at) {
    Number* sum = tape_.Leaf(0);
    AddParameter(sum, parameter, at);
    return sum;
  }
  Number* Factor(Number* exact) {
    return tape_.Map(exact, Rounded(static_cast<float>(exact->value), chain_.precision), 1);
  }

  std::span<const SparseMatrix::Entry> EntriesOf(const SparseMatrix& edges) const {
    return Within(edges.entries, {edges.offsets[row_], edges.offsets[row_ + 1]});
  }

  Numbers Attend(const Chain::Attend& attend, float* gradients) {
    const int64_t width = attend.sources.width;
    const std::span entries = EntriesOf(*attend.edges);
    std::vector<Numbers> sources;
    for (int64_t at = attend.edges->offsets[row_]; const auto [column, weight] : entries)
      sources.push_back(
          Given(std::span(attend.sources.row(Index(column)), width), gradients, at++));
    const Numbers& queries = steps_[attend.queries];
    Numbers out;
    for (int64_t head = 0; head < attend.heads; ++head) {
      Numbers vector;
      for (int64_t at = head * width; at < (head + 1) * width; ++at)
        vector.push_back(attend.keys ? ParameterAt(*attend.keys, at) : queries[at]);
      Numbers powers;
      Number* total = tape_.Leaf(0);
      for (size_t e = 0; e < sources.size(); ++e) {
        Number* score = tape_.Dot(vector, sources[e]);
        if (attend.keys) tape_.Add(score, queries[head]);
        const double slope = attend.keys && score->value <= 0 ? kAttentionLeak : attend.scale;
        const double power = entries[e].weight * std::exp(slope * score->value);
        tape_.Add(total, powers.emplace_back(tape_.Map(score, power, slope * power)));
      }
      const double inverse = total->value != 0 ? 1 / total->value : 0;
      Number* share = tape_.Map(total, inverse, -inverse * inverse);
      for (int64_t at = 0; at < width; ++at) {
        Number* sum = tape_.Leaf(0);
        for (size_t e = 0; e < sources.size(); ++e)
          tape_.AddProduct(sum, powers[e], sources[e][at]);
        tape_.AddProduct(out.emplace_back(tape_.Leaf(0)), sum, share);
      }
    }
    return out;
  }

  void Multiply(const Chain::Product& product, const Numbers& sums) {
    const Numbers& input = steps_[product.input];
    const int64_t outputs = std::ssize(sums) / product.heads;
    const Range all = product.columns();
    for (int64_t o = 0; o < std::ssize(sums); ++o) {
      const int64_t head = o / outputs;
      for (int64_t c = all.begin; c < all.end; ++c) {
        Number* weight = tape_.Leaf(0);
        for (const auto& [parameter, stride, columns, transposed] : product.factors) {
          const int64_t i = c - columns.begin;
          if (i < 0 || i >= columns.size()) continue;
          AddParameter(
              weight, parameter,
              transposed ? (head * columns.size() + i) * stride + o % outputs : o * stride + i);
        }
        tape_.AddProduct(sums[o], Factor(weight),
                         Factor(input[head * std::ssize(input) / product.heads + c]));
      }
    }
  }

  void Normalize(const Chain::Normalization& normalization, Numbers& values) {
    const double share = 1 / static_cast<double>(values.size());
    Number* mean = tape_.Leaf(0);
    for (Number* value : values) tape_.Add(mean, value, share);
    for (Number*& value : values) tape_.Add(value = tape_.Map(value, value->value, 1), mean, -1);
    Number* squares = tape_.Dot(values, values);
    const double root = 1 / std::sqrt(share * squares->value + 1e-5);
    Number* scale = tape_.Map(squares, root, -share * root * root * root / 2);
    for (int64_t at = 0; Number*& value : values) {
      Number* normalized = tape_.Dot({&value, 1}, {&scale, 1});
      value = ParameterAt(normalization.bias, at);
      tape_.AddProduct(value, normalized, ParameterAt(normalization.weight, at++));
    }
  }

  Numbers Combine(const Chain::Combine& combine, int64_t width) {
    Numbers sums;
    for (int64_t at = 0; at < width; ++at) {
      sums.push_back(tape_.Leaf(0));
      for (const Chain::Parameter& bias : combine.biases) AddParameter(sums[at], bias, at);
    }
    for (const Chain::Product& product : combine.products) Multiply(product, sums);
    for (const auto& [input, columns, first, sign] : combine.addends) {
      for (int64_t at = 0; at < columns.size(); ++at)
        tape_.Add(sums[first + at], steps_[input][columns.begin + at], sign);
    }
    if (combine.edges != nullptr &&
        std::ranges::all_of(EntriesOf(*combine.edges), std::logical_not(),
                            &SparseMatrix::Entry::weight))
      std::ranges::fill(sums, tape_.Leaf(0));
    if (combine.normalization) Normalize(*combine.normalization, sums);
    for (int64_t at = 0; combine.activation && at < width; ++at) {
      const Activation activation(*combine.activation);
      const float value =
          activation(static_cast<float>(sums[at]->value), activation.RowKey(row_), at);
      sums[at] = tape_.Map(sums[at], value, value != 0 ? combine.activation->scale() : 0);
    }
    return sums;
  }

  const Chain& chain_;
  std::span<const int> relations_;
  int64_t row_;
  Tape tape_;
  std::vector<Numbers> steps_;
  std::deque<ReadGradient> learning_;
};

}  // namespace

void PlainSparseProduct(const SparseMatrix& matrix, RowsView input, float* out, Output mode,
                        int64_t terms) {
  const int64_t width = input.width / terms;
  for (int64_t first = 0; first < matrix.rows(); first += terms, out += width) {
    std::vector<double> sums(width);
    if (mode == Output::kAdd) sums.assign(out, out + width);
    for (int64_t row = first; row < first + terms; ++row) {
      for (int64_t e = matrix.offsets[row]; e < matrix.offsets[row + 1]; ++e) {
        const auto [column, weight] = matrix.entries[e];
        const float* source = input.row(Index(column)) + (row - first) * width;
        for (int64_t c = 0; c < width; ++c) sums[c] += double{weight} * source[c];
      }
    }
    std::ranges::copy(sums, out);
  }
}

void PlainChain(const Chain& chain, float* out) {
  for (const auto& [rows, relations] : chain.groups) {
    for (int64_t at = rows.begin; at < rows.end; ++at) {
      const PlainRow row(chain, relations, at, {});
      std::vector<float> values;
      for (const Number* number : row.result()) values.push_back(static_cast<float>(number->value));
      WriteRow(values, out, at, chain.pairs_result);
    }
  }
}

void PlainChainBackward(const Chain& chain, SummedRows upstream,
                        std::span<float* const> gradients) {
  for (const auto& [rows, relations] : chain.groups) {
    for (int64_t at = rows.begin; at < rows.end; ++at) {
      PlainRow row(chain, relations, at, gradients);
      for (int64_t column = 0; const float above : RowOf(upstream, at, chain.width()))
        row.result()[column++]->gradient += above;
      row.Backward();
    }
  }
}

}  // namespace mqgnn
