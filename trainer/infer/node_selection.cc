#include "trainer/infer/node_selection.h"

#include <map>

#include "common/base/csv.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/tables/arrow_module.h"
#include "common/tables/cells.h"
#include "common/tables/id_columns.h"

namespace mqgnn {
namespace {

struct ListedId {
  std::string id;
  int64_t line;
};

std::string PackIds(const NodeListFile& list, const GraphInfo& graph, std::span<const int> types) {
  const Workspace workspace{
      .folder = list.scratch, .stream = {.encoding = list.encoding}, .open_arrow = LoadArrowTable};
  std::string packed;
  const IdVisitor add = [&](std::string_view id, const TableBlock& block, int64_t row) {
    packed += Format("{} {} {}", block.line(row), id.size(), id);
  };
  if (types.size() == 1) {
    ScanIdList(list.file, IdQuery(list.id_column), workspace, add);
  } else {
    EndQueries ends(list.source_column, list.target_column);
    if (types[0] != types[1]) ends.types = {graph.node_types[types[0]], graph.node_types[types[1]]};
    ScanPairList(list.file, ends, workspace, add);
  }
  if (packed.empty())
    throw InputError("{} lists no {}", list.file, types.size() == 1 ? "nodes" : "pairs");
  return packed;
}

std::vector<ListedId> UnpackIds(std::string_view rest) {
  const auto take_number = [&rest] {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(word.size() + 1);
    return ParseInteger(word).value();
  };
  std::vector<ListedId> listed;
  while (!rest.empty()) {
    const int64_t line = take_number();
    const int64_t size = take_number();
    listed.push_back({std::string(rest.substr(0, size)), line});
    rest.remove_prefix(size);
  }
  return listed;
}

// Without the apostrophe of our own CSV, or the fraction that floating point has added.
std::string OtherSpelling(const std::string& id) {
  if (id.size() > 1 && GuardFormula(id.substr(1)) == id) return id.substr(1);
  return WholeNumberIn(id).value_or(id);
}

struct Found {
  int64_t nodes = 0;
  int64_t sum = 0;  // Of their internal ids.
};

// A collective: fills in the nodes of that type that have each id, on all ranks.
void LookUpIds(const Job& job, int type, std::map<std::string, Found>& wanted) {
  const Array<NodeId> own = job.OwnNodes(type);
  for (int64_t i = 0; const std::string& id : job.graph.UserIds(own)) {
    const NodeId node = own[i++];
    if (const auto entry = wanted.find(id); entry != wanted.end())
      entry->second = {entry->second.nodes + 1, entry->second.sum + Index(node)};
  }
  std::vector<int64_t> all;
  for (const auto& [id, found] : wanted) all.insert(all.end(), {found.nodes, found.sum});
  all = SumOverRanks(job.comm, all);
  for (size_t at = 0; auto& [id, found] : wanted) {
    found = {all[at], all[at + 1]};
    at += 2;
  }
}

}  // namespace

void NodeListFile::Declare(Options& options) {
  options.Text("--id-column", "NAME", id_column, "Of --nodes, if not id");
  options.Text("--source-column", "NAME", source_column, "Of --pairs, if not source, src or from");
  options.Text("--target-column", "NAME", target_column, "Of --pairs, if not target, dst or to");
  options.Text("--encoding", "NAME", encoding,
               "Of either, if it is not UTF-8 or UTF-16, such as windows-1252");
}

std::vector<NodeId> FindListedNodes(const Job& job, const NodeListFile& list,
                                    std::span<const int> types) {
  const std::vector<ListedId> listed = UnpackIds(BroadcastString(
      job.comm, job.comm.rank() == 0 ? PackIds(list, job.graph.info(), types) : ""));
  std::vector<Found> found(listed.size());
  for (size_t end = 0; end < types.size(); ++end) {
    std::map<std::string, Found> wanted;
    for (size_t at = end; at < listed.size(); at += types.size())
      wanted.insert({{listed[at].id, {}}, {OtherSpelling(listed[at].id), {}}});
    LookUpIds(job, types[end], wanted);
    for (size_t at = end; at < listed.size(); at += types.size()) {
      found[at] = wanted[listed[at].id];
      if (found[at].nodes == 0) found[at] = wanted[OtherSpelling(listed[at].id)];
    }
  }
  std::vector<NodeId> nodes;
  for (const auto& [id, line] : listed) {
    const size_t at = nodes.size();
    if (found[at].nodes > 1)
      throw InputError("{}:{}: several types have a node \"{}\"; name one with --target-type",
                       list.file, line, id);
    if (found[at].nodes == 0) {
      const bool pairs = types.size() == 2;
      const std::string hint = Format(
          "; if the file has a header, name its {}",
          pairs ? "columns with --source-column and --target-column" : "column with --id-column");
      throw InputError(
          "{}:{}: {} \"{:.100}\" is not in the graph ({}){}", list.file, line,
          !pairs        ? "node"
          : at % 2 == 0 ? "the source"
                        : "the target",
          id,
          FormatCount(std::ranges::count(found, 0, &Found::nodes), pairs ? "such id" : "such line"),
          at < types.size() ? hint : "");
    }
    nodes.push_back(NodeId{found[at].sum});
  }
  return nodes;
}

}  // namespace mqgnn
