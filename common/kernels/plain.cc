#include "common/kernels/plain.h"

#include <vector>

#include "common/kernels/activation.h"

namespace mqgnn {
namespace {

// Empty if there is no matrix.
Array<float> WorkOut(SummedRows sums) {
  if (sums.matrix == nullptr) return {};
  Array<float> values(sums.matrix->rows() * sums.rows.width);
  PlainSparseProduct(*sums.matrix, sums.rows, values.data());
  return values;
}

}  // namespace

void PlainSparseProduct(const SparseMatrix& matrix, RowsView input, float* out, Output mode) {
  for (int64_t row = 0; row < matrix.rows(); ++row, out += input.width) {
    std::vector<double> sums(input.width);
    if (mode == Output::kAdd) sums.assign(out, out + input.width);
    for (int64_t e = matrix.offsets[row]; e < matrix.offsets[row + 1]; ++e) {
      const auto [column, weight] = matrix.entries[e];
      const float* source = input.row(Index(column));
      for (int64_t c = 0; c < input.width; ++c) sums[c] += double{weight} * source[c];
    }
    std::ranges::copy(sums, out);
  }
}

void PlainProduct(const MatrixProduct& p) {
  for (int64_t at = 0; at < p.rows * p.columns; ++at) {
    double sum = 0;
    for (int64_t k = 0; k < p.depth; ++k)
      sum += double{p.left[at / p.columns * p.row_stride + k * p.depth_stride]} *
             p.right[k * p.columns + at % p.columns];
    p.out[at] = static_cast<float>(sum);
  }
}

HiddenActivations PlainHiddenForward(const HiddenLayer& layer, SummedRows input, int64_t rows) {
  HiddenActivations out{.output = Array<float>(rows * layer.outputs()),
                        .input = WorkOut(input),
                        .passes = Array<uint64_t>(rows * layer.mask_words(), 0)};
  const float* terms = input.matrix != nullptr ? out.input.data() : input.rows.data;
  const Activation activation(layer.dropout);
  for (int64_t row = 0; row < rows; ++row, terms += layer.inputs()) {
    for (int64_t o = 0; o < layer.outputs(); ++o) {
      double sum = 0;
      for (int64_t k = 0; k < layer.inputs(); ++k) {
        sum += double{Rounded(terms[k], layer.precision)} *
               Rounded(layer.weight.row(o)[k], layer.precision);
      }
      const float value =
          activation(static_cast<float>(sum) + layer.bias[o], activation.RowKey(row), o);
      out.output[row * layer.outputs() + o] = value;
      if (value != 0) out.passes[row * layer.mask_words() + o / 64] |= uint64_t{1} << o % 64;
    }
  }
  return out;
}

void PlainHiddenBackward(const HiddenLayer& layer, MatrixView<const float> input,
                         const uint64_t* passes, SummedRows upstream,
                         const HiddenGradients& gradients) {
  const Array<float> summed = WorkOut(upstream);
  const float* above = upstream.matrix != nullptr ? summed.data() : upstream.rows.data;
  std::vector<double> weight(layer.outputs() * layer.inputs());
  std::vector<double> bias(layer.outputs());
  std::vector<double> below(input.rows * layer.inputs());
  for (int64_t row = 0; row < input.rows; ++row) {
    for (int64_t o = 0; o < layer.outputs(); ++o) {
      if ((passes[row * layer.mask_words() + o / 64] >> o % 64 & 1) == 0) continue;
      const double gradient = double{above[row * layer.outputs() + o]} * layer.dropout.scale();
      bias[o] += gradient;
      for (int64_t k = 0; k < layer.inputs(); ++k) {
        weight[o * layer.inputs() + k] += gradient * input.row(row)[k];
        below[row * layer.inputs() + k] += gradient * layer.weight.row(o)[k];
      }
    }
  }
  std::ranges::copy(weight, gradients.weight);
  std::ranges::copy(bias, gradients.bias);
  if (gradients.input != nullptr) std::ranges::copy(below, gradients.input);
}

}  // namespace mqgnn
