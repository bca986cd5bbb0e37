#pragma once

#include "trainer/model/runner/ops.h"
#include "trainer/model/runner/runner.h"

namespace mqgnn {

// Turns inputs of the form kTyped into a row for each node: by its type's linear map, or as a
// learned row. The gradient is by hand, since autograd would make one for every row of a table.
class InputEncoder {
 public:
  // What the references refer to must outlive it. Without a backward pass there are no `gradients`.
  struct Setup {
    const Place& place;
    const Model& model;
    const Inputs& inputs;
    const Weights& weights;
    const Weights& gradients;
    RowLender::Loan loan;
  };

  explicit InputEncoder(const Setup& setup)
      : setup_(setup), kept_(setup.inputs.types.size()), features_(kept_.size()) {}

  at::Tensor Forward();
  // Adds to the gradients, and overwrites the loan's.
  void Backward(const at::Tensor& upstream) const;

 private:
  int64_t width() const { return setup_.model.shapes()[0].input_width; }
  int FirstOf(size_t type) const { return setup_.model.blueprint().first_of_input[type]; }
  Chain ChainOf(size_t type) const;
  void MoveColumns(size_t type, const at::Tensor& table, bool to_gradient) const;
  at::Tensor Multiply(size_t type);
  void MultiplyBackward(size_t type, const at::Tensor& upstream) const;

  Setup setup_;
  std::vector<KeptSteps> kept_;       // By type, on the host.
  std::vector<at::Tensor> features_;  // By type, on a GPU.
};

}  // namespace mqgnn
