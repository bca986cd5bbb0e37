#include "partition/methods/assignment_file.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/tables/cells.h"
#include "common/tables/id_columns.h"
#include "partition/readers/input_array.h"
#include "partition/readers/node_columns.h"
#include "partition/readers/stored_ids.h"

namespace mqgnn {
namespace {

int32_t RequirePart(double value, const std::function<std::string()>& where) {
  if (value >= 0 && value < kMostParts && value == std::floor(value))
    return static_cast<int32_t>(value);
  throw InputError("{}: expected a part from 0 to {}", where(), kMostParts - 1);
}

IdIndex IndexOf(const NodeColumn& ids) {
  IdIndex index;
  ids.scan([&](const RowBlock& block) {
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
      index.Add(IdIndex::KeyOf(IdInBlock(ids, block, row)), static_cast<Vertex>(row));
    }
  });
  return index;
}

Assignment ReadById(const std::string& source, const InputGraph& graph,
                    const Workspace& workspace) {
  if (graph.type_starts.size() > 1) {
    throw InputError(
        "ids may repeat among node types, so {} must list a part for each node in order, type by "
        "type",
        source);
  }
  const std::unique_ptr<Table> table = OpenTable(source, {IdQuery("")}, {}, workspace);
  const size_t id = table->Find(IdQuery("")).value_or(0);
  const std::optional<size_t> part = table->Find({"another file", "", {"part", "partition"}});
  if (!part)
    throw InputError("{} has no column called part; its columns are {}", source, table->Headings());
  const IdIndex index = IndexOf(graph.columns[0]);
  Assignment assignment(graph.nodes, kNoPart);
  table->Scan([&](const TableBlock& block) {
    return [&] {
      std::string scratch;
      for (int64_t row = 0; row < block.rows(); ++row) {
        const std::string_view name = block.Cell(row, id, scratch);
        const Vertex node = index.Find(IdIndex::KeyOf(name));
        if (node == kNoVertex || assignment[node] != kNoPart) {
          throw InputError("{}: node \"{:.100}\" is {}", block.Where(row), name,
                           node == kNoVertex ? "not in the graph" : "listed twice");
        }
        assignment[node] =
            RequirePart(ParseCell(block.Cell(row, *part, scratch), false).value_or(-1),
                        [&] { return block.Where(row); });
      }
    };
  });
  if (const int64_t missing = std::ranges::count(assignment, kNoPart))
    throw InputError("{} lacks {}", source, FormatCount(missing, "node"));
  return assignment;
}

bool AreShuffledNumbers(const NodeColumn& ids) {
  if (ids.column.ragged) return false;
  bool shuffled = false;
  int64_t last = INT64_MIN;
  ids.scan([&](const RowBlock& block) {
    for (int64_t row = 0; row < block.rows.size(); ++row) {
      const int64_t before = last;
      std::memcpy(&last, &block.data[8 * row], 8);
      shuffled |= last < before;
    }
  });
  return shuffled;
}

Assignment ReadInOrder(const std::string& source, const InputGraph& graph,
                       const Workspace& workspace) {
  const int64_t nodes = graph.nodes;
  LogInfo("{}: a part for each node, in the order in which the input first names them", source);
  if (graph.type_starts.size() <= 1 && AreShuffledNumbers(graph.columns[0])) {
    LogWarning(
        "that is not the order of their ids; if {} goes by id, give it the columns id and part",
        source);
  }
  const InputArray array(OpenArrays(source, {}, workspace));
  array.RequireVector();
  if (array.rows() != nodes) {
    throw InputError("{} has {}, but there are {}", source, FormatCount(array.rows(), "row"),
                     FormatCount(nodes, "node"));
  }
  Assignment assignment(nodes);
  array.ForEachRow([&](int64_t node, std::span<const double> row) {
    assignment[node] = RequirePart(row[0], [&] { return Format("{}, entry {}", source, node); });
  });
  return assignment;
}

}  // namespace

Assignment ReadAssignment(const std::string& source, const InputGraph& graph,
                          const Workspace& workspace) {
  Assignment assignment = HasIdColumn(source, "", workspace)
                              ? ReadById(source, graph, workspace)
                              : ReadInOrder(source, graph, workspace);
  std::vector<bool> used(std::ranges::max(assignment) + 1);
  for (const int32_t part : assignment) used[part] = true;
  if (const auto empty = std::ranges::find(used, false); empty != used.end()) {
    throw InputError("{} gives part {} no node; number the parts from 0, without gaps", source,
                     empty - used.begin());
  }
  return assignment;
}

}  // namespace mqgnn
