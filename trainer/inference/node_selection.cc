#include "trainer/inference/node_selection.h"

#include <unordered_map>

#include "common/base/csv.h"
#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

struct ListedId {
  std::string id;
  int64_t line;
};

std::vector<ListedId> ReadIds(const Path& file) {
  CsvReader reader(file);
  if (!reader.Next()) throw InputError("{} lists no nodes", reader.name());
  const std::vector<std::string_view>& fields = reader.fields();
  const size_t width = fields.size();
  size_t column = std::ranges::find(fields, "id", ToLower) - fields.begin();
  std::vector<ListedId> listed;
  if (column == width) {
    if (width > 1)
      throw InputError("{} has several columns, and none is called id", reader.Where());
    column = 0;
    listed.push_back({std::string(fields[0]), reader.line()});
  }
  while (reader.Next()) {
    if (fields.size() != width) {
      throw InputError("{}: the row has {} fields, not {}", reader.Where(), fields.size(), width);
    }
    listed.push_back({std::string(fields[column]), reader.line()});
  }
  return listed;
}

}  // namespace

std::vector<NodeId> SelectNodes(Communicator& comm, const DistGraph& graph,
                                const std::vector<NodeId>& nodes, const Path& file) {
  const std::vector<ListedId> listed = ReadIds(file);
  std::unordered_map<std::string_view, size_t> first_entry;
  for (size_t i = 0; i < listed.size(); ++i) first_entry.try_emplace(listed[i].id, i);

  const std::vector<std::string> ids = graph.UserIds(nodes);
  std::vector<NodeId> selected;
  std::string found(listed.size(), '0');
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (const auto entry = first_entry.find(ids[i]); entry != first_entry.end()) {
      selected.push_back(nodes[i]);
      found[entry->second] = '1';
    }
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
