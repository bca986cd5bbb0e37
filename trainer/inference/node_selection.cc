#include "trainer/inference/node_selection.h"

#include <unordered_map>

#include "common/base/csv.h"
#include "common/base/error.h"
#include "common/base/input_stream.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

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

// A collective. Only rank 0's host need have the file.
std::vector<ListedId> ShareIds(Communicator& comm, const Path& file) {
  std::string packed;
  if (comm.rank() == 0) {
    for (const auto& [id, line] : ReadIds(file)) packed += Format("{} {} {}", line, id.size(), id);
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
  const std::vector<ListedId> listed = ShareIds(comm, file);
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

}  // namespace mqgnn
