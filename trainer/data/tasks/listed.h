#pragma once

#include "common/tables/labels.h"
#include "trainer/data/tasks/labelled.h"

namespace mqgnn {

// A user's table of labels, which only the first rank's host need have.
struct ExampleFile {
  std::string file;
  std::string label_kind = "auto";
  std::string no_label;

  // The rest is for a model that is only scored.
  std::optional<KnownLabels> known;
  std::vector<uint64_t> learned;  // Its ListedExamples::learned.
  // Whether all rows are for the test. By default they are, unless they have a split or some of
  // those.
  std::optional<bool> whole;
};

// The examples that such a table lists. Without a split of its own, it is split by time, or where
// it has no times by a hash of each id.
class ListedExamples {
 public:
  static constexpr size_t kSample = 64;

  // A collective. The job must outlive it.
  ListedExamples(const Job& job, const ExampleFile& table, int node_type, int64_t seed);

  const Column& labels() const { return column_; }
  Labelled Own(Split split) const;  // This rank's share.
  // A sample of those for training and validation, as hashes of their ids and times.
  const std::vector<uint64_t>& learned() const { return learned_; }
  bool Tests(std::span<const uint64_t> learned) const;  // Whether any of such are for the test.
  std::string digest() const;                           // Of the rows, their labels and splits.

 private:
  const Job& job_;
  Column column_;
  std::vector<uint64_t> learned_;
  std::vector<std::byte> labels_;  // This and the rest are by row.
  std::vector<uint64_t> hashes_;
  std::vector<NodeId> nodes_;
  std::vector<double> times_;
  std::vector<std::optional<Split>> splits_;
};

}  // namespace mqgnn
