#pragma once

#include <functional>
#include <optional>

#include "trainer/model/runner/runner.h"
#include "trainer/parallel/racom/optimizer.h"
#include "trainer/parallel/table/parameter_server.h"

namespace mqgnn {

// Where a model's weights are while it is trained. Learned embeddings may be in the sharded table,
// where a step updates only the rows that it uses, by sparse Adam. The *rest* is what every rank
// holds, sums and updates in each step. No rank ever has the whole model: files have it, and it
// passes to and from them a window at a time. All but the accessors is collective.
class LearnedRows final : public RowLender {
 public:
  struct Setup {
    const ModelSpec& spec;
    bool in_table;
    const TableSettings& table;
    OptimizerOptions update;
    RandomKey start;  // Of fresh weights.
    int64_t step;     // Those that have been taken.
    Path output;
  };
  // For the first rank. Their values are those of a checkpoint: the weights, and then each moment.
  using Source = std::function<void(int64_t first, std::span<float> values)>;
  using Sink = std::function<void(std::span<const float> values)>;

  // Whether the embeddings of such a model belong in the table.
  static bool Wanted(const ModelSpec& spec, TableSettings::Embeddings asked);

  LearnedRows(Job& job, const Setup& setup);

  RowLender* lender() { return server_ ? this : nullptr; }
  Loan Lend(const Inputs& inputs) override;
  void TakeBack() override;

  // The rest of a fresh model.
  std::vector<float> Fresh() const;
  // Takes the weights, or with three `groups` their moments too. Returns the rest of each in turn.
  std::vector<float> Load(const Source& read, int64_t groups);
  // The other way. Throws on the first rank if a weight of the table is not finite.
  void Save(std::span<const float> rest, int64_t groups, const Sink& write);

  // For inference on the host: the rows that Lend would give. Ranks may ask as often as they need,
  // and then each calls Serve, which answers the others until all have.
  Array<float> Fetch(const Inputs& inputs);
  void Serve();

 private:
  // A parameter of the whole model.
  struct Stored {
    Parameter parameter;
    int type = -1;  // Of the nodes, if it is in the table.
    Range keys;
  };

  static std::vector<Stored> StoredOf(const Setup& setup);
  Array<Key> KeysOf(Executor& executor, const Inputs& inputs) const;
  void FreshRow(int64_t key, float* weights) const;

  Job& job_;
  int64_t width_;
  std::vector<Stored> stored_;
  OptimizerOptions update_;
  RandomKey start_;
  int64_t step_;
  Stream& stream_;
  std::unique_ptr<Communicator> lane_;
  std::optional<ParameterServer> server_;
  Executor executor_;
  KeyPlan plan_;
  Array<Row> table_rows_;
  Array<float> rows_;
  Array<float> gradient_;
};

}  // namespace mqgnn
