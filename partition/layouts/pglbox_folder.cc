// PGLBox's folder: lists of nodes, and a file or a folder of shards for each edge type, whose name
// gives its ends, as u2i and u2click2i do.

#include <algorithm>
#include <set>

#include "common/base/format.h"
#include "partition/layouts/layouts.h"
#include "partition/readers/input_files.h"
#include "partition/readers/pglbox_nodes.h"

namespace mqgnn {
namespace {

// Empty unless the name is that of an edge type.
std::string EdgeTypeOf(const Path& entry) {
  std::string name = entry.filename();
  name.resize(std::min(name.find('.'), name.size()));
  for (const std::string_view ending : {"_edges", "_edge"}) {
    if (name.ends_with(ending)) name.resize(name.size() - ending.size());
  }
  const size_t first = name.find('2');
  return first > 0 && first != std::string::npos && name.back() != '2' ? name : "";
}

}  // namespace

std::optional<GraphSpec> FindPglboxFolder(const Path& folder, const Workspace& workspace) {
  const std::vector<Path> entries = ListFolder(folder);
  if (std::ranges::all_of(entries, [](const Path& entry) { return EdgeTypeOf(entry).empty(); }))
    return std::nullopt;
  GraphSpec spec;
  std::vector<std::string> lists;
  std::set<std::string> listed;
  for (const Path& entry : entries) {
    const std::string name = EdgeTypeOf(entry);
    const bool subset =
        PlainName(entry).starts_with("train_") || PlainName(entry).starts_with("infer_");
    if (!name.empty()) {
      spec.edges.push_back({.name = name,
                            .source_type = name.substr(0, name.find('2')),
                            .target_type = name.substr(name.rfind('2') + 1),
                            .file = entry,
                            .format = {.header = false},
                            .third_is_weight = true});
    } else if (const auto types = PeekTypes(entry, workspace); !subset && !types.empty()) {
      listed.insert(types.begin(), types.end());
      lists.push_back(entry);
    } else {
      spec.notes.push_back(Format("ignored {}", entry.string()));
    }
  }
  const auto is_listed = [&](const EdgeSpec& edges) {
    return listed.contains(edges.source_type) || listed.contains(edges.target_type);
  };
  if (std::ranges::none_of(spec.edges, is_listed)) return std::nullopt;
  for (EdgeSpec& edges : spec.edges) {
    RequireTypeName(edges.name, edges.file);
    for (const std::string& type : {edges.source_type, edges.target_type}) {
      if (std::ranges::count(spec.nodes, type, &NodeSpec::name) == 0)
        spec.nodes.push_back({.name = type, .typed_lines = lists});
    }
  }
  spec.notes.insert(spec.notes.begin(), "read as PGLBox's files");
  return spec;
}

}  // namespace mqgnn
