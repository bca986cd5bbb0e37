#pragma once

#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/comm/communicator.h"
#include "trainer/inference/layerwise.h"

namespace mqgnn {

// One rank's rows of the predictions' CSV file.
class PredictionTable {
 public:
  struct Options {
    bool probabilities = false;
    bool exact_text = false;  // Whether formulas go unguarded.
  };

  PredictionTable(const std::vector<std::string>& label_names, const Options& options);

  void Add(Ordinal ordinal, const std::string& id, std::span<const float> logits);

  // Merges all ranks' rows in input order, a bounded window at a time, into rank 0's `file`; the
  // others pass null. `nodes` is the size of the graph. Returns the number of rows.
  int64_t Write(Communicator& comm, int64_t nodes, FileWriter* file);

 private:
  std::string Field(const std::string& text) const;

  std::vector<std::string> labels_;  // As CSV fields.
  std::string header_;
  Options options_;
  std::vector<std::pair<Ordinal, std::string>> rows_;
};

}  // namespace mqgnn
