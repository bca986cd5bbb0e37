#pragma once

#include "trainer/job/train_options.h"
#include "trainer/models/runner.h"
#include "trainer/run/checkpoint.h"
#include "trainer/table/parameter_server.h"

namespace mqgnn {

// Keeps a model's learned embeddings in the sharded table, and so out of the weights that every
// rank holds, sums and updates in each step. A step updates only the rows that it uses, by sparse
// Adam. Files and evaluation have the whole model, which this class puts together. All is
// collective.
class LearnedRows final : public RowLender {
 public:
  static bool Wanted(const ModelSpec& spec, const TrainOptions& options);

  // Takes the embeddings and their moments out of `start`.
  LearnedRows(Job& job, const ModelSpec& spec, const TrainOptions& options, int64_t steps,
              Checkpoint& start);

  Loan Lend(const Inputs& inputs) override;
  void TakeBack() override;

  // From the rest of the model's: the weights, or the moments.
  std::vector<float> WholeWeights(std::span<const float> rest) { return Whole(rest, 0); }
  std::vector<float> WholeMoments(std::span<const float> rest);

 private:
  struct Piece {
    int type;
    Range values;  // In the whole model's weights.
    int64_t first_key;
  };

  static std::vector<Piece> PiecesOf(const ModelSpec& spec);
  std::vector<float> Rest(std::span<const float> whole) const;
  std::vector<float> Whole(std::span<const float> rest, int64_t group);

  Job& job_;
  int64_t width_;
  std::vector<Piece> pieces_;
  OptimizerOptions optimizer_;
  int64_t step_;
  Stream& stream_;
  std::unique_ptr<Communicator> lane_;
  ParameterServer server_;
  Executor executor_;
  KeyPlan plan_;
  Array<Row> table_rows_;
  Array<float> rows_;
  Array<float> gradient_;
};

}  // namespace mqgnn
