// PGLBox's folder: lists of nodes, and a file or a folder of shards for each edge type, whose name
// gives its ends, as u2i and u2click2i do.

#include <algorithm>

#include "common/base/error.h"
#include "common/tables/input_files.h"
#include "partition/layouts/layouts.h"
#include "partition/readers/pglbox_nodes.h"

namespace mqgnn {
namespace {

// Nothing unless the name may be that of an edge type.
std::optional<EdgeSpec> EdgesNamedBy(const Path& entry) {
  std::string name = entry.filename();
  name.resize(std::min(name.find('.'), name.size()));
  for (const std::string_view ending : {"_edges", "_edge"}) {
    if (name.ends_with(ending)) name.resize(name.size() - ending.size());
  }
  const size_t first = name.find('2');
  if (first == 0 || first == std::string::npos || name.back() == '2') return std::nullopt;
  return EdgeSpec{.name = name,
                  .source_type = name.substr(0, first),
                  .target_type = name.substr(name.rfind('2') + 1),
                  .file = entry,
                  .format = {.header = false},
                  .third_is_weight = true};
}

bool HasUsualName(const std::string& entry) { return PlainName(entry).starts_with("node_types"); }

bool IsNodeList(const Path& entry, const Workspace& workspace) {
  const std::string name = PlainName(entry);
  return HasUsualName(entry) || (!name.starts_with("train_") && !name.starts_with("infer_") &&
                                 StartsWithTypedLines(entry, workspace));
}

}  // namespace

std::optional<GraphSpec> FindPglboxFolder(const Path& folder, const Workspace& workspace) {
  std::vector<Path> others = ListFolder(folder);
  if (std::ranges::none_of(others,
                           [](const Path& entry) { return EdgesNamedBy(entry).has_value(); }))
    return std::nullopt;
  std::vector<std::string> lists;
  std::erase_if(others, [&](const Path& entry) {
    if (!IsNodeList(entry, workspace)) return false;
    lists.push_back(entry);
    return true;
  });
  const std::set<std::string, std::less<>> listed = ListTypes(lists, workspace);
  GraphSpec spec{.notes = {"read as PGLBox's files"}};
  for (const Path& entry : others) {
    const std::optional<EdgeSpec> edges = EdgesNamedBy(entry);
    if (!edges || !(listed.contains(edges->source_type) || listed.contains(edges->target_type))) {
      spec.notes.push_back(Format("ignored {}", entry.string()));
      continue;
    }
    RequireTypeName(edges->name, edges->file);
    for (const std::string& type : {edges->source_type, edges->target_type}) {
      if (!listed.contains(type)) {
        throw InputError(
            "{} names the node type \"{}\", but {} has only {:.300}; rename it, or move it away",
            entry.string(), type, Join(lists, ", "), Join(listed, ", "));
      }
      if (std::ranges::count(spec.nodes, type, &NodeSpec::name) == 0)
        spec.nodes.push_back({.name = type, .typed_lines = lists});
    }
    spec.edges.push_back(*edges);
  }
  if (!spec.edges.empty()) return spec;
  if (std::ranges::none_of(lists, HasUsualName)) return std::nullopt;
  throw InputError(
      "{} has the node types [{:.300}], and nothing in {} is named after two of them, as in u2i; "
      "its "
      "lines must start with a type and a tab",
      Join(lists, ", "), Join(listed, ", "), folder.string());
}

}  // namespace mqgnn
