#pragma once

#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/comm/communicator.h"
#include "trainer/run/model_file.h"

namespace mqgnn {

// One rank's rows of the predictions' CSV file.
class PredictionTable {
 public:
  struct Options {
    bool probabilities = false;
    bool exact_text = false;  // Whether formulas go unguarded.
  };

  // The model must outlive it.
  PredictionTable(const TrainedModel& model, const Options& options);

  // `position` orders the rows. A link has two `ids`, and anything else one.
  void Add(int64_t position, std::span<const std::string> ids, std::span<const float> outputs);

  // Merges all ranks' rows in input order, a bounded window at a time, into rank 0's `file`; the
  // others pass null. All positions are below `positions`. Returns the number of rows.
  int64_t Write(Communicator& comm, int64_t positions, FileWriter* file);

 private:
  std::string Field(const std::string& text) const;

  std::string Cells(std::span<const float> outputs) const;

  const TrainedModel& model_;
  std::string header_;
  Options options_;
  std::vector<std::pair<int64_t, std::string>> rows_;
};

}  // namespace mqgnn
