#pragma once

#include "partition/readers/categories.h"
#include "partition/readers/edge_columns.h"
#include "partition/readers/edge_list.h"

namespace mqgnn {

// Collects the times, labels, features and outcomes of the rows of a table of edges.
class EdgeCells {
 public:
  // What takes long to make of a block.
  struct Parsed {
    std::vector<TimeList::Cell> times;
    std::array<std::vector<float>, 2> numbers;  // Features and outcomes.
    std::vector<bool> refused;                  // The rows whose numbers are not sound.
  };

  // The arguments must outlive it.
  EdgeCells(const Table& table, const EdgeColumns& columns, const EdgeSpec& spec,
            const Reading& reading);

  Parsed Parse(const TableBlock& block) const;  // Safe to call from many threads.

  // Takes those rows of the block. Throws for a cell that is not sound.
  void Add(const TableBlock& block, const Parsed& parsed, std::span<const int64_t> rows);

  EdgeValues Finish();

 private:
  struct Fields {
    const FieldColumns& columns;
    NumberColumns numbers;
    std::shared_ptr<Spool> spool;
    std::vector<Categories> categories;
  };

  std::vector<FeatureBlock> BlocksOf(const Fields& fields) const;

  const Table& table_;
  const EdgeColumns& columns_;
  std::vector<Fields> fields_;  // Features and outcomes.
  EdgeValues values_;
  int64_t rows_ = 0;
};

}  // namespace mqgnn
