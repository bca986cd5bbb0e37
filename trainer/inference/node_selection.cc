#include "trainer/inference/node_selection.h"

#include <unordered_map>

#include "common/base/csv.h"
#include "common/base/error.h"
#include "common/base/input_stream.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr std::string_view kFirstLineHint =
    "; a header must name the columns source and target, and comments or titles are not read";

struct ListedId {
  std::string id;
  int64_t line;
};

// The delimiter with which the first row has the column id.
std::optional<char> FindDelimiter(std::string_view text) {
  for (const char delimiter : {',', ';', '\t'}) {
    CsvReader reader(text, "", {delimiter});
    try {
      if (reader.Next() && std::ranges::count(reader.fields(), "id", ToLower) > 0) return delimiter;
    } catch (const InputError&) {
      continue;  // The quotes make no sense with this delimiter.
    }
  }
  return std::nullopt;
}

std::vector<ListedId> ReadIds(const Path& file) {
  const std::string text = ReadText(file, INT32_MAX);
  const std::optional<char> delimiter = FindDelimiter(text);
  CsvReader reader(text, file.string(), {delimiter.value_or(',')});
  std::optional<size_t> column;
  if (delimiter && reader.Next()) {
    column = std::ranges::find(reader.fields(), "id", ToLower) - reader.fields().begin();
  }
  const size_t width = column ? reader.fields().size() : 1;
  std::vector<ListedId> listed;
  while (reader.Next()) {
    if (reader.fields().size() != width) {
      throw InputError(
          "{}: the row has {} fields, not {}; give one id per line, or a table whose "
          "first row has the column id",
          reader.Where(), reader.fields().size(), width);
    }
    listed.push_back({std::string(reader.fields()[column.value_or(0)]), reader.line()});
  }
  if (listed.empty()) throw InputError("{} lists no nodes", reader.name());
  return listed;
}

// Where a row names the two ends' columns, if it does.
std::optional<std::array<size_t, 2>> FindEnds(const std::vector<std::string_view>& row) {
  for (const auto& [source, target] :
       {std::pair("source", "target"), {"src", "dst"}, {"from", "to"}}) {
    const size_t first = std::ranges::find(row, source, ToLower) - row.begin();
    const size_t second = std::ranges::find(row, target, ToLower) - row.begin();
    if (std::max(first, second) < row.size()) return std::array{first, second};
  }
  return std::nullopt;
}

// The first with which the first row has two ids, or names their columns.
char FindPairDelimiter(std::string_view text, const Path& file) {
  for (const char delimiter : {',', ';', '\t', ' '}) {
    CsvReader reader(text, "", {delimiter});
    try {
      if (!reader.Next()) break;
    } catch (const InputError&) {
      continue;  // The quotes make no sense with this delimiter.
    }
    if (reader.fields().size() == 2 || FindEnds(reader.fields())) return delimiter;
  }
  throw InputError(
      "{} must start with two ids, or with a header that has the columns source and target",
      file.string());
}

std::vector<ListedId> ReadPairs(const Path& file) {
  const std::string text = ReadText(file, INT32_MAX);
  CsvReader reader(text, file.string(), {FindPairDelimiter(text, file)});
  reader.Next();
  const size_t width = reader.fields().size();
  const std::optional<std::array<size_t, 2>> named = FindEnds(reader.fields());
  std::vector<ListedId> listed;
  for (bool more = !named || reader.Next(); more; more = reader.Next()) {
    if (reader.fields().size() != width) {
      throw InputError("{}: the row has {} fields, not {}", reader.Where(), reader.fields().size(),
                       width);
    }
    for (const size_t column : named.value_or(std::array<size_t, 2>{0, 1})) {
      listed.push_back({std::string(reader.fields()[column]), reader.line()});
    }
  }
  if (listed.empty()) throw InputError("{} lists no pairs", reader.name());
  return listed;
}

// A collective. Only rank 0's host need have the file.
std::vector<ListedId> ShareIds(Communicator& comm, const Path& file,
                               std::vector<ListedId> (*read)(const Path&)) {
  std::string packed;
  if (comm.rank() == 0) {
    for (const auto& [id, line] : read(file)) packed += Format("{} {} {}", line, id.size(), id);
  }
  packed = BroadcastString(comm, std::move(packed));
  std::string_view rest = packed;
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

}  // namespace

std::vector<NodeId> SelectNodes(Communicator& comm, const DistGraph& graph,
                                const std::vector<NodeId>& nodes, const Path& file) {
  const std::vector<ListedId> listed = ShareIds(comm, file, ReadIds);
  std::unordered_map<std::string_view, size_t> first_entry;
  for (size_t i = 0; i < listed.size(); ++i) first_entry.try_emplace(listed[i].id, i);

  const std::vector<std::string> ids = graph.UserIds(nodes);
  std::vector<NodeId> selected;
  std::string found(listed.size(), '0');
  for (size_t i = 0; i < nodes.size(); ++i) {
    bool wanted = false;
    for (const std::string& spelling : {ids[i], GuardFormula(ids[i])}) {
      if (const auto entry = first_entry.find(spelling); entry != first_entry.end()) {
        found[entry->second] = '1';
        wanted = true;
      }
    }
    if (wanted) selected.push_back(nodes[i]);
  }
  const std::vector<std::string> by_rank = GatherStrings(comm, found);
  const auto unknown = [&](const ListedId& entry) {
    const size_t at = first_entry[entry.id];
    return std::ranges::none_of(by_rank, [at](const auto& marks) { return marks.at(at) == '1'; });
  };
  if (const auto first = std::ranges::find_if(listed, unknown); first != listed.end()) {
    throw InputError("{}:{}: node \"{}\" is not in the graph ({})", file.string(), first->line,
                     first->id, FormatCount(std::ranges::count_if(listed, unknown), "such line"));
  }
  return selected;
}

Pairs FindPairs(Communicator& comm, const DistGraph& graph,
                const std::array<std::vector<NodeId>, 2>& own, const Path& file) {
  const std::vector<ListedId> listed = ShareIds(comm, file, ReadPairs);
  std::vector<int64_t> found(listed.size());  // One more than the internal id.
  for (size_t end = 0; end < 2; ++end) {
    const std::vector<std::string> ids = graph.UserIds(own[end]);
    std::unordered_map<std::string_view, NodeId> node_of;
    for (size_t i = 0; i < ids.size(); ++i) node_of.emplace(ids[i], own[end][i]);
    for (size_t at = end; at < listed.size(); at += 2) {
      const std::string& id = listed[at].id;
      auto node = node_of.find(id);
      if (node == node_of.end() && id.size() > 1 && GuardFormula(id.substr(1)) == id) {
        node = node_of.find(std::string_view(id).substr(1));  // As our own output spells it.
      }
      if (node != node_of.end()) found[at] = Index(node->second) + 1;
    }
  }
  found = SumOverRanks(comm, found);
  Pairs pairs;
  for (size_t at = 0; at < listed.size(); ++at) {
    if (found[at] == 0 || found[at] > graph.info().nodes()) {
      throw InputError("{}:{}: the {} \"{}\" is not in the graph ({}){}", file.string(),
                       listed[at].line, at % 2 == 0 ? "source" : "target", listed[at].id,
                       FormatCount(std::ranges::count(found, 0), "such id"),
                       listed[at].line == 1 ? kFirstLineHint : "");
    }
    pairs.ids.push_back(listed[at].id);
    pairs.nodes.push_back(NodeId{found[at] - 1});
  }
  return pairs;
}

}  // namespace mqgnn
