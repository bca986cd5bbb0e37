#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "partition/readers/archive.h"

namespace mqgnn {

struct SparseEntry {
  int64_t row = 0;
  int64_t column = 0;
  float value = 1;
};

using EntryVisitor = std::function<void(std::span<const SparseEntry>)>;

// A matrix that lists its entries. Those passed are inside it, counted from 0, and finite.
struct SparseInput {
  std::string name;
  std::string form;  // For the report.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t first_id = 0;  // What the file calls its first row.
  std::function<void(const EntryVisitor&)> scan;
};

// Nothing if the source is a table or dense arrays. In an archive that holds more than the matrix,
// the source's member is what the names of the matrix's arrays start with.
std::optional<SparseInput> OpenSparse(const std::string& source, const Workspace& workspace);

// Whether the archive has the arrays of a SciPy matrix with that name.
bool HasSparse(const Archive& archive, const std::string& name);

// The formats behind OpenSparse.
SparseInput OpenScipy(const Archive& archive, const std::string& name);
SparseInput OpenMatrixMarket(const Path& file, const Workspace& workspace);
SparseInput OpenMetis(const Path& file, const Workspace& workspace);

}  // namespace mqgnn
