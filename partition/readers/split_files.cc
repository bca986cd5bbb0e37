#include "partition/readers/split_files.h"

#include <cmath>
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

bool IsMask(const InputArray& array, int64_t count) {
  bool bits = array.rows() == count && count > 2;
  if (bits)
    array.ForEachRow(
        [&](int64_t, std::span<const double> row) { bits &= row[0] == 0 || row[0] == 1; });
  return bits || array.dtype().kind == 'b' || array.columns() > 1;
}

// Those below `end`.
void ReadNumbers(const InputArray& array, int64_t end, const Take& take) {
  array.ForEachRow([&](int64_t entry, std::span<const double> row) {
    if (row[0] >= 0 && row[0] < static_cast<double>(end) && std::floor(row[0]) == row[0])
      return take(static_cast<int64_t>(row[0]));
    throw InputError("{}: entry {} names node {}, but nodes are numbered 0 to {}", array.name(),
                     entry, row[0], end - 1);
  });
}

// An array of edges names such nodes by their ids, and a split's might well do so too.
void RequireNoIds(const InputArray& array, const NodeSet& nodes) {
  bool all_ids = true;
  bool differ = false;
  ReadNumbers(array, nodes.count(), [&](int64_t place) {
    const Vertex node = nodes.Find(std::to_string(place));
    all_ids &= node != kNoVertex;
    differ |= node != place;
  });
  if (!all_ids || !differ) return;
  throw InputError(
      "{} may hold ids of {} or positions in it, and those are other nodes; save the split as a "
      "mask, or as text with an id on each line",
      array.name(), nodes.origin());
}

// Of the `graphs`, or if there are none, of the nodes.
void ReadArray(const InputArray& array, const NodeSet& nodes, int64_t graphs, Reading& reading,
               const Take& take) {
  const int64_t count = graphs > 0 ? graphs : nodes.count();
  const bool named = graphs == 0 && nodes.has_ids();
  const bool by_id = named && !nodes.fixed();  // No file lists them, so they have no order.
  const Take take_id = [&](int64_t id) {
    const Vertex node = nodes.Find(std::to_string(id));
    if (node != kNoVertex) return take(node);
    throw InputError("{}: there is no node \"{}\"; save the split as text with an id on each line",
                     array.name(), id);
  };
  const bool is_mask = IsMask(array, count);
  LogInfo("{}: a split, as {}", array.name(),
          is_mask ? "a mask"
          : by_id ? "ids"
                  : "positions from 0");
  reading.has_masks |= is_mask;
  if (is_mask) return ReadMasks(array, count, reading.options.split_index, by_id ? take_id : take);
  if (by_id) return ReadNumbers(array, int64_t{1} << 53, take_id);
  if (named) RequireNoIds(array, nodes);
  ReadNumbers(array, count, take);
}

void ReadIds(const std::string& source, const NodeSpec& spec, const Workspace& workspace,
             const NodeSet& nodes, const Take& take) {
  LogInfo("{}: a split, as a list of ids", source);
  int64_t lines = 0;
  int64_t bits = 0;
  ScanIdList(source, IdQuery(spec.id_column, false), workspace,
             [&](std::string_view id, const TableBlock& block, int64_t row) {
               bits += id == "0" || id == "1" ? 1 : 0;
               ++lines;
               if (lines > 2 && bits == lines) {
                 throw InputError(
                     "{} seems to be a mask, and text is read as a list of ids; list those, or "
                     "save the mask with numpy.save",
                     source);
               }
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

void ReadSplitFiles(const NodeSpec& spec, Reading& reading, NodeSet& nodes) {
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
      ReadArray(array, nodes, std::ssize(ends), reading, take);
    }
  }
}

}  // namespace mqgnn
