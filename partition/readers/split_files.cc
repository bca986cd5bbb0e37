#include "partition/readers/split_files.h"

#include <numeric>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/tables/cells.h"
#include "common/tables/id_columns.h"
#include "common/tables/input_files.h"
#include "partition/readers/array_names.h"
#include "partition/readers/input_array.h"

namespace mqgnn {
namespace {

using Take = std::function<void(int64_t)>;

void ReadMasks(InputArray masks, int64_t count, int64_t index, const Take& take) {
  if (masks.rows() != count && masks.columns() == count) masks = masks.Transposed();
  if (masks.rows() != count) {
    throw InputError("{} is a mask of shape {}, but there are {}", masks.name(), masks.shape_text(),
                     FormatCount(count, "node"));
  }
  if (index >= masks.columns())
    throw InputError("{} holds {}; lower --split-index", masks.name(),
                     FormatCount(masks.columns(), "split"));
  if (masks.columns() > 1)
    LogInfo("{}: took number {} of its {} splits; --split-index picks another", masks.name(), index,
            masks.columns());
  masks.ForEachRow([&](int64_t node, std::span<const double> row) {
    if (row[index] == 1) take(node);
    if (row[index] != 0 && row[index] != 1)
      throw InputError("{}: entry {} is {}; a mask holds 0 and 1", masks.name(), node, row[index]);
  });
}

void ReadArray(const InputArray& array, int64_t count, int64_t index, const Take& take) {
  bool bits = array.rows() == count && count > 2;
  if (bits)
    array.ForEachRow(
        [&](int64_t, std::span<const double> row) { bits &= row[0] == 0 || row[0] == 1; });
  const bool is_mask = bits || array.dtype().kind == 'b' || array.columns() > 1;
  LogInfo("{}: a split, as {}", array.name(), is_mask ? "a mask" : "positions from 0");
  if (is_mask) return ReadMasks(array, count, index, take);
  array.ForEachRow([&](int64_t entry, std::span<const double> row) {
    if (row[0] >= 0 && row[0] < static_cast<double>(count) && static_cast<Vertex>(row[0]) == row[0])
      return take(static_cast<int64_t>(row[0]));
    throw InputError("{}: entry {} names node {}, but nodes are numbered 0 to {}", array.name(),
                     entry, row[0], count - 1);
  });
}

void ReadIds(const std::string& source, const NodeSpec& spec, const Workspace& workspace,
             const NodeSet& nodes, const Take& take) {
  LogInfo("{}: a split, as a list of ids", source);
  ScanIdList(source, IdQuery(spec.id_column, false), workspace,
             [&](std::string_view id, const TableBlock& block, int64_t row) {
               Vertex node = nodes.Find(id);
               if (node == kNoVertex) node = nodes.Find(WholeNumberIn(id).value_or(""));
               if (node != kNoVertex) return take(node);
               throw InputError(
                   "{}: there is no node \"{:.100}\"; a split lists one id on each line, or has a "
                   "column id",
                   block.Where(row), id);
             });
}

}  // namespace

void ReadSplitFiles(const NodeSpec& spec, const Reading& reading, NodeSet& nodes) {
  std::vector<int64_t> ends;  // Of the graphs, if the files list those.
  if (spec.labels_by_graph) ends = ReadSizes(spec.graph_sizes, reading.workspace);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (const Split split : kSplits) {
    const std::string& source = spec.*kSplitFiles[Index(split)];
    if (source.empty()) continue;
    nodes.has_split = true;
    const Take take = [&](int64_t item) {
      if (ends.empty()) return nodes.SetSplit(item, split);
      for (int64_t node = item == 0 ? 0 : ends[item - 1]; node < ends[item]; ++node)
        nodes.SetSplit(node, split);
    };
    if (IsTable(KindOfSource(source, reading.workspace)) && ends.empty()) {
      ReadIds(source, spec, reading.workspace, nodes, take);
    } else {
      const InputArray array(OpenArrays(source, kSplitArrayNames[Index(split)], reading.workspace));
      ReadArray(array, ends.empty() ? nodes.count() : std::ssize(ends), reading.options.split_index,
                take);
    }
  }
}

}  // namespace mqgnn
