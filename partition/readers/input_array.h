#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/base/chunks.h"
#include "common/base/ids.h"
#include "common/base/npy.h"
#include "common/tables/table.h"
#include "common/tables/workspace.h"

namespace mqgnn {

struct StoredArray {
  std::string name;
  std::shared_ptr<const FileReader> file;
  ArrayLayout layout;
  bool bfloat16 = false;  // With the dtype of float16.
  bool from_text = false;
};

StoredArray OpenNpy(std::shared_ptr<const FileReader> file, std::string name);

// A matrix of any number type, memory order and byte order, read by rows from one or more shards.
// A vector is one column.
class InputArray {
 public:
  // With `columns`, a shard that has that many rows instead is read transposed.
  explicit InputArray(std::vector<StoredArray> shards, int64_t columns = 0);

  const std::string& name() const { return shards_[0].name; }
  const std::string& shape_text() const { return shape_text_; }  // As stored.
  DType dtype() const { return shards_[0].layout.dtype; }
  int64_t rows() const { return starts_.back(); }
  int64_t columns() const { return shards_[0].layout.shape[1]; }

  InputArray Transposed() const;  // Of the first shard.

  // For float and double.
  template <class T>
  void Read(Range rows, T* out) const;

  // Passes each row's number and values.
  template <class Visit>
  void ForEachRow(Visit visit) const {
    const int64_t at_once = CeilDiv(1 << 16, std::max<int64_t>(columns(), 1));
    std::vector<double> values;
    for (const Range piece : Chunks(rows(), at_once)) {
      values.resize(piece.size() * columns());
      Read(piece, values.data());
      for (int64_t i = 0; i < piece.size(); ++i) {
        visit(piece.begin + i, std::span<const double>(values).subspan(i * columns(), columns()));
      }
    }
  }

  void RequireVector() const;

 private:
  std::vector<StoredArray> shards_;  // Each with two axes.
  std::vector<int64_t> starts_{0};
  std::string shape_text_;
};

// The arrays of a source: .npy files, a member of an archive, or text with only numbers. Where it
// names no member, the archive's only array is taken, or the first of the `usual` names.
std::vector<StoredArray> OpenArrays(const std::string& source,
                                    std::span<const std::string_view> usual,
                                    const Workspace& workspace, const TableOptions& format = {});

// A vector of counts, such as the nodes of each graph.
std::vector<int64_t> ReadSizes(const std::string& source, const Workspace& workspace);

}  // namespace mqgnn
