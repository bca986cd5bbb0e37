// DGL's CSV dataset: meta.yaml names the tables of nodes and edges.

#include <yaml-cpp/yaml.h>

#include <set>

#include "common/base/error.h"
#include "partition/layouts/layouts.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestFile = 1 << 18;

// The name of the column of graph ids, if the table has it.
std::string GraphColumn(const YAML::Node& entry, const std::string& file,
                        const Workspace& workspace) {
  const auto name = entry["graph_id_field"].as<std::string>("graph_id");
  return OpenTable(file, {}, {.header = true}, workspace)->Find({"graph_id_field", "", {name}})
             ? name
             : "";
}

GraphSpec Interpret(const YAML::Node& root, const Path& meta, const Workspace& workspace) {
  const auto file_of = [&](const YAML::Node& entry) {
    return meta.parent_path() / entry["file_name"].as<std::string>();
  };
  const bool typed = root["node_data"].size() > 1 || root["edge_data"].size() > 1;
  const auto type_name = [&](const std::string& name) {
    return typed ? RequireTypeName(name, meta.string()) : "";
  };
  GraphSpec spec{.notes = {Format("read {} as a CSV dataset of DGL", meta.string())}};
  for (const YAML::Node& entry : root["node_data"]) {
    NodeSpec& nodes = spec.nodes.emplace_back(
        NodeSpec{.name = type_name(entry["ntype"].as<std::string>("_V")),
                 .table = file_of(entry),
                 .format = {.header = true},
                 .id_column = entry["node_id_field"].as<std::string>("node_id"),
                 .bare_lists = true});
    nodes.graph_column = GraphColumn(entry, nodes.table, workspace);
    nodes.ids_within_graphs = !nodes.graph_column.empty();
  }
  for (std::set<std::string> names; const YAML::Node& entry : root["edge_data"]) {
    const auto type =
        entry["etype"].as<std::vector<std::string>>(std::vector<std::string>{"_V", "_E", "_V"});
    if (type.size() != 3)
      throw InputError("{}: an etype must list a source type, a relation and a target type",
                       meta.string());
    EdgeSpec& edges = spec.edges.emplace_back(
        EdgeSpec{.name = type_name(names.insert(type[1]).second ? type[1] : Join(type, "___")),
                 .source_type = type_name(type[0]),
                 .target_type = type_name(type[2]),
                 .file = file_of(entry),
                 .format = {.header = true},
                 .source_column = entry["src_id_field"].as<std::string>("src_id"),
                 .target_column = entry["dst_id_field"].as<std::string>("dst_id"),
                 .one_kind = true});
    edges.graph_column = GraphColumn(entry, edges.file, workspace);
  }
  if (spec.nodes.empty() || spec.edges.empty())
    throw InputError("{} lists no node_data or no edge_data", meta.string());
  if (root["graph_data"])
    spec.notes.push_back(Format("ignored {}, with the values of whole graphs",
                                file_of(root["graph_data"]).string()));
  return spec;
}

}  // namespace

GraphSpec ReadDglFolder(const Path& meta, const Workspace& workspace) {
  try {
    return Interpret(YAML::Load(ReadText(meta, kLargestFile)), meta, workspace);
  } catch (const YAML::Exception& error) {
    throw InputError(
        "{}{}: {:.200}; expected node_data and edge_data, each a list of entries with a file_name",
        meta.string(), error.mark.is_null() ? "" : Format(":{}", error.mark.line + 1), error.msg);
  }
}

}  // namespace mqgnn
