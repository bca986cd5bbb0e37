#include "trainer/data/tasks/node_list.h"

#include <map>
#include <set>

#include "common/base/csv.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/tables/arrow_module.h"
#include "common/tables/cells.h"
#include "common/tables/id_columns.h"
#include "common/tables/times.h"
#include "trainer/data/tasks/link_types.h"

namespace mqgnn {
namespace {

void Pack(std::string_view text, std::string& packed) {
  packed += Format("{} {}", text.size(), text);
}

std::string Unpack(std::string_view& rest) {
  const size_t blank = rest.find(' ');
  const std::string text(rest.substr(blank + 1, ParseInteger(rest.substr(0, blank)).value()));
  rest.remove_prefix(blank + 1 + text.size());
  return text;
}

// The dataset's own name for it counts too, or a list in the form of its edges would see the
// future.
std::optional<size_t> TimeColumnOf(const Table& table, const NodeListFile& list,
                                   const GraphInfo& graph) {
  if (!list.time_column.empty()) return FindTimeColumn(table, list.time_column);
  return FindTimeColumn(table, TimeNamesOf(graph)[0], /*required=*/false);
}

// A list without a known column of times sees all events, which is wrong if it has another.
void RefuseUnreadTimes(const Table& table, const TableBlock& block, int64_t row,
                       const std::vector<size_t>& taken) {
  std::string scratch;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    const std::string_view cell = block.Cell(row, column, scratch);
    if (std::ranges::count(taken, column) > 0 || !SeemsTimes(table.columns()[column], cell))
      continue;
    throw InputError(
        "{}: {} seems to have times, such as {:.40}; call it time if the rows are as of those, and "
        "else leave it out",
        table.name(), table.Describe(column), cell);
  }
}

// The names of the columns that it found and an empty text; then each row's line, ids and cells.
std::string PackRows(const NodeListFile& list, const GraphInfo& graph, std::span<const int> types,
                     const std::vector<std::string>& wanted, bool triples) {
  const Workspace workspace{
      .folder = list.scratch, .stream = {.encoding = list.encoding}, .open_arrow = LoadArrowTable};
  EndQueries ends(list.source_column, list.target_column);
  for (ColumnQuery& end : ends.ends) {  // They may be called as in the dataset's own table.
    const std::optional<std::string> own = GivenOption(graph, end.option.substr(2));
    if (!own || !end.given.empty()) continue;
    end.given = *own;
    end.required = false;
  }
  if (types.front() != types.back())
    ends.types = {graph.node_types[types[0]], graph.node_types[types[1]]};
  if (triples) {
    for (const char* name : {"head", "subject"}) ends.ends[0].usual.emplace_back(name);
    for (const char* name : {"tail", "object"}) ends.ends[1].usual.emplace_back(name);
  }
  const std::unique_ptr<Table> table =
      OpenTable(list.file, types.size() == 1 ? std::vector{IdQuery(list.id_column)} : ends.ends,
                {.list = true}, workspace);
  std::string packed;
  std::vector<size_t> columns;
  const auto keep = [&](std::string_view name, std::optional<size_t> column) {
    if (!column) return;
    Pack(name, packed);
    columns.push_back(*column);
  };
  if (graph.timed() || !wanted.empty()) keep(kTimeColumn, TimeColumnOf(*table, list, graph));
  const bool doubted = graph.timed() && columns.empty() && list.time_column.empty();
  if (triples && !table->has_header() && table->columns().size() == 3 &&
      ends.ends[1].given.empty()) {  // As a file of triples.
    ends = EndQueries("1", "3");
    keep(kRelationColumn, 1);
  }
  for (const std::string& name : wanted) {
    const std::optional<std::string> own = GivenOption(graph, name + "-column");
    keep(name, table->Find({.usual = {name, own.value_or(name)}}));
  }
  Pack("", packed);
  size_t ids = 0;
  const IdVisitor add = [&](std::string_view id, const TableBlock& block, int64_t row) {
    if (ids == 0 && doubted) {
      std::vector<size_t> taken = columns;
      if (types.size() == 1) taken.push_back(table->Find(IdQuery(list.id_column)).value_or(0));
      if (types.size() == 2) std::ranges::copy(FindEnds(*table, ends), std::back_inserter(taken));
      RefuseUnreadTimes(*table, block, row, taken);
    }
    if (ids++ % types.size() == 0) Pack(std::to_string(block.line(row)), packed);
    Pack(id, packed);
    std::string scratch;
    for (size_t i = 0; ids % types.size() == 0 && i < columns.size(); ++i)
      Pack(block.Cell(row, columns[i], scratch), packed);
  };
  types.size() == 1 ? ScanIdList(list.file, IdQuery(list.id_column), workspace, add)
                    : ScanPairList(list.file, ends, workspace, add);
  if (ids == 0)
    throw InputError("{} lists no {}", list.file, types.size() == 1 ? "nodes" : "pairs");
  return packed;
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
  options.Text("--id-column", "NAME", id_column,
               "The column of ids in --nodes, if it is not called id");
  options.Text("--source-column", "NAME", source_column,
               "The column of sources in --pairs, if it is not called source, src or from");
  options.Text("--target-column", "NAME", target_column,
               "The column of targets in --pairs, if it is not called target, dst or to");
  options.Text("--time-column", "NAME", time_column,
               "The column that says as of when a row asks, if it is not called time, timestamp, "
               "ts or date");
  options.Text(
      "--encoding", "NAME", encoding,
      "The encoding of --nodes or --pairs, if it is not UTF-8 or UTF-16, such as windows-1252");
}

NodeId FindNode(const Job& job, int type, const std::string& id) {
  std::map<std::string, Found> wanted = {{id, {}}};
  LookUpIds(job, type, wanted);
  if (wanted[id].nodes == 1) return NodeId{wanted[id].sum};
  const std::vector<std::string>& types = job.graph.info().node_types;
  throw InputError("{} \"{:.100}\" is not in the graph", types.size() > 1 ? types[type] : "node",
                   id);
}

ListedRows::ListedRows(const Job& job, const NodeListFile& list, std::span<const int> types,
                       const std::vector<std::string>& columns,
                       std::span<const std::string> relation_names)
    : file(list.file) {
  std::vector<std::string> wanted = columns;
  if (!relation_names.empty()) wanted.emplace_back(kRelationColumn);
  const std::string packed = BroadcastString(
      job.comm, job.comm.rank() == 0
                    ? PackRows(list, job.graph.info(), types, wanted, !relation_names.empty())
                    : "");
  std::string_view rest = packed;
  std::vector<std::vector<std::string>*> kept;
  for (std::string name = Unpack(rest); !name.empty(); name = Unpack(rest))
    kept.push_back(&cells[name]);
  std::vector<std::string> listed;
  while (!rest.empty()) {
    lines.push_back(ParseInteger(Unpack(rest)).value());
    for (size_t end = 0; end < types.size(); ++end) listed.push_back(Unpack(rest));
    for (std::vector<std::string>* column : kept) column->push_back(Unpack(rest));
  }
  std::vector<Found> found(listed.size());
  std::vector<int> type_of = ReadRelations(job.graph.info(), relation_names);
  while (type_of.size() < listed.size()) type_of.push_back(types[type_of.size() % types.size()]);
  for (const int type : std::set(type_of.begin(), type_of.end())) {
    std::map<std::string, Found> ids;
    for (size_t at = 0; at < listed.size(); ++at) {
      if (type_of[at] == type) ids.insert({{listed[at], {}}, {OtherSpelling(listed[at]), {}}});
    }
    LookUpIds(job, type, ids);
    for (size_t at = 0; at < listed.size(); ++at) {
      if (type_of[at] != type) continue;
      found[at] = ids[listed[at]];
      if (found[at].nodes == 0) found[at] = ids[OtherSpelling(listed[at])];
    }
  }
  for (const std::string& id : listed) {
    const size_t at = nodes.size();
    const int64_t line = lines[at / types.size()];
    if (found[at].nodes > 1)
      throw InputError("{}:{}: several types have a node \"{}\"; name one with --target-type",
                       list.file, line, id);
    if (found[at].nodes == 0) {
      const bool pairs = types.size() == 2;
      const std::string hint = Format(
          "; if the file has a header, call its {}",
          pairs ? "columns source and target, or give predict --source-column and --target-column"
                : "column id, or give predict --id-column");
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
}

std::vector<int> ListedRows::ReadRelations(const GraphInfo& graph,
                                           std::span<const std::string> names) {
  if (names.empty()) return {};
  const std::vector<std::string>* given = Find(kRelationColumn);
  if (given == nullptr)
    throw InputError("the model's links have relations, and {} has no column called relation",
                     file);
  std::vector<LinkType> links;
  for (const std::string& name : names) links.emplace_back(graph, name);
  std::vector<int> types;
  for (const std::string& name : *given) {
    try {
      const bool known = std::ranges::count(names, name) > 0;
      relations.push_back(RelationNamed(names, known ? name : OtherSpelling(name)));
    } catch (const InputError& error) {
      throw InputError("{}: {}", Where(std::ssize(relations)), error.what());
    }
    const LinkType& own = links[Index(relations.back())];
    types.insert(types.end(), {own.source_type, own.target_type});
  }
  return types;
}

const std::vector<std::string>* ListedRows::Find(std::string_view column) const {
  const auto found = cells.find(column);
  return found == cells.end() ? nullptr : &found->second;
}

std::vector<double> ListedRows::Times(const GraphInfo& graph) const {
  if (!graph.timed()) return {};
  const std::vector<std::string>* given = Find(kTimeColumn);
  if (given == nullptr) LogInfo("{} has no column of times, so its rows see all events", file);
  std::vector<double> times(size(), AfterAllEvents(graph));
  const double per_second = Clock::Of(graph).per_second;
  for (int64_t row = 0; given != nullptr && row < size(); ++row) {
    try {
      times[row] = ParseTime((*given)[row], per_second);
    } catch (const InputError& error) {
      throw InputError("{}: {}", Where(row), error.what());
    }
  }
  return times;
}

}  // namespace mqgnn
