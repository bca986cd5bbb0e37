#pragma once

#include <string>
#include <vector>

#include "trainer/infer/results/result_file.h"
#include "trainer/run/model_file.h"

namespace mqgnn {

// The file of `predict`, for nodes, graphs or links.
class PredictionTable {
 public:
  struct Options {
    ResultFormat format = ResultFormat::kCsv;
    bool probabilities = false;
    bool exact_text = false;  // Whether formulas go unguarded.
    bool integer_ids = false;
    int64_t rows = 0;
  };

  // The model must outlive it.
  PredictionTable(const TrainedModel& model, const Options& options, const Path& file);

  // `ids` has two for each link, or three with its relation, and one for anything else.
  void Append(std::span<const std::string> ids, RowsView outputs, int64_t rows);

  // Leaves it whole, and on the disk.
  void Finish();

 private:
  const TrainedModel& model_;
  bool probabilities_;
  bool has_texts_;
  bool has_labels_;
  bool has_value_;
  std::unique_ptr<ResultFile> file_;
};

}  // namespace mqgnn
