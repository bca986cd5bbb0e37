#pragma once

#include "trainer/data/tasks/labelled.h"

namespace mqgnn {

// A user's table of labels, which only the first rank's host need have.
struct ExampleFile {
  std::string file;
  std::string label_kind = "auto";
  std::string no_label;
};

// The examples that such a table lists. Without a split of its own, it is split by time, or where
// it has no times by a hash of each id.
class ListedExamples {
 public:
  // A collective. The job must outlive it.
  ListedExamples(const Job& job, const ExampleFile& table, int node_type, int64_t seed);

  const Column& labels() const { return column_; }
  Labelled Own(Split split) const;  // This rank's share.

 private:
  const Job& job_;
  Column column_;
  std::vector<std::byte> labels_;  // This and the rest are by row.
  std::vector<NodeId> nodes_;
  std::vector<double> times_;
  std::vector<std::optional<Split>> splits_;
};

}  // namespace mqgnn
