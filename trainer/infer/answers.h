#pragma once

#include "trainer/infer/questions.h"
#include "trainer/infer/results/prediction_table.h"
#include "trainer/parallel/table/row_store.h"

namespace mqgnn {

// A model's outputs for one rank's questions. Both functions are collectives.
class Answers {
 public:
  // Computes them within the job's memory; what does not fit goes to `folder`. Empty fan-outs take
  // all neighbours. The references must outlive it.
  Answers(const Job& job, const TrainedModel& model, const Questions& questions,
          const std::vector<int>& fanouts, const Path& folder);

  // Merges all ranks' rows in their order, a bounded window at a time. Only the first has a table.
  void Write(PredictionTable* table);

  int64_t spilled_bytes() const { return spilled_bytes_; }

 private:
  std::vector<std::string> IdsOf(std::span<const int64_t> examples) const;
  void WriteWindow(std::span<const int64_t> rows, PredictionTable* table);

  const Job& job_;
  const Questions& questions_;
  RowStore outputs_;
  int64_t spilled_bytes_;
};

}  // namespace mqgnn
