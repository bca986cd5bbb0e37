#include "common/kernels/chain.h"

namespace mqgnn {

Range Chain::Product::columns() const {
  Range all = factors.front().columns;
  for (const Factor& factor : factors)
    all = {std::min(all.begin, factor.columns.begin), std::max(all.end, factor.columns.end)};
  return all;
}

Chain Chain::Of(const Hidden& layer) {
  const Product product{.factors = {{layer.weight, layer.inputs, {0, layer.inputs}}}};
  const Combine sum{.products = {product}, .biases = {layer.bias}, .activation = layer.dropout};
  return {{{{0, layer.rows}, {0}}}, {{layer.inputs, layer.input}, {layer.outputs, sum}}};
}

}  // namespace mqgnn
