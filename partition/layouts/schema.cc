// The schema of a graph with types, as docs/data.md describes it.

#include <algorithm>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/toml_file.h"
#include "partition/layouts/layouts.h"
#include "partition/layouts/spec_fields.h"

namespace mqgnn {
namespace {

struct Setting {
  std::string key;
  std::string value;
  std::string where;
};

struct Section {
  std::string name;
  std::string where;
  toml::source_position place;
  std::vector<Setting> settings;
  std::vector<Setting> references;  // By column.
};

std::string Where(const Path& file, const toml::node& node) {
  return Format("{}:{}", file.string(), node.source().begin.line);
}

// Those called [KIND.NAME], in the order of the file.
std::vector<Section> SectionsOf(const toml::table& root, std::string_view kind, const Path& file) {
  const toml::table* all = root[kind].as_table();
  std::vector<Section> sections;
  if (all == nullptr) return sections;
  for (const auto& [name, node] : *all) {
    const std::string where = Where(file, node);
    if (!node.is_table())
      throw InputError("{}: start each type with a line such as [{}.NAME]", where, kind);
    Section& section = sections.emplace_back(
        Section{RequireTypeName(std::string(name.str()), where), where, node.source().begin});
    for (const auto& [key, value] : *node.as_table()) {
      std::string plain = ToLower(key.str());
      std::ranges::replace(plain, '_', '-');
      const std::string line = Where(file, value);
      if (plain != "references" || kind != "nodes") {
        section.settings.push_back({plain, ValueText(value, line), line});
        continue;
      }
      if (!value.is_table())
        throw InputError(R"({}: write references = {{ COLUMN = "TABLE" }})", line);
      for (const auto& [column, type] : *value.as_table())
        section.references.push_back({std::string(column.str()), ValueText(type, line), line});
    }
  }
  std::ranges::sort(sections, [](const Section& a, const Section& b) { return a.place < b.place; });
  return sections;
}

bool Truth(const Setting& setting) {
  if (setting.value == "true" || setting.value == "false") return setting.value == "true";
  throw InputError("{}: {} is \"{:.60}\"; expected true or false", setting.where, setting.key,
                   setting.value);
}

std::string LabelKindOf(const Setting& setting) {
  if (std::ranges::count(kLabelKinds, setting.value) > 0) return setting.value;
  throw InputError("{}: label-kind must be one of {}", setting.where, Join(kLabelKinds, ", "));
}

template <class Spec, size_t kCount>
void SetField(const Setting& setting, const std::array<SpecField<Spec>, kCount>& fields,
              std::string_view other_keys, const Path& folder, Spec& spec) {
  if (setting.key == "header") {
    spec.format.header = Truth(setting);
    return;
  }
  std::vector<std::string_view> keys;
  for (const SpecField<Spec>& field : fields) {
    keys.push_back(field.key());
    if (field.key() != setting.key) continue;
    spec.*field.member = field.is_file() ? (folder / setting.value).string() : setting.value;
    return;
  }
  throw InputError("{}: there is no key \"{:.60}\" here; the keys are {}, header, {}",
                   setting.where, setting.key, Join(keys, ", "), other_keys);
}

NodeSpec NodesOf(const Section& section, const Path& folder) {
  NodeSpec nodes{.name = section.name};
  for (const Setting& setting : section.settings) {
    if (setting.key == "count") {
      nodes.count = ParseInteger(setting.value);
      if (nodes.count.value_or(-1) < 0)
        throw InputError("{}: the count must be a whole number", setting.where);
    } else if (setting.key == "label-kind") {
      nodes.label_kind = LabelKindOf(setting);
    } else if (setting.key == "time-column") {
      nodes.time_column = setting.value;
    } else if (setting.key == "time-from") {
      nodes.time_from = SplitText(setting.value, ',');
    } else if (setting.key == "clock-column") {
      nodes.clock_column = setting.value;
    } else if (setting.key == "date-columns") {
      nodes.date_columns = setting.value;
    } else if (setting.key == "feature-columns" && setting.value.empty()) {
      nodes.feature_columns = "none";
    } else {
      SetField(setting, kNodeFields,
               "count, label-kind, time-column, references, time-from, clock-column, date-columns",
               folder, nodes);
    }
  }
  for (const Setting& reference : section.references)
    nodes.references.push_back({reference.key, reference.value});
  return nodes;
}

void CheckReferences(const Section& section, const NodeSpec& nodes, const GraphSpec& spec) {
  for (const auto& [column, type, where] : section.references) {
    const auto target = std::ranges::find(spec.nodes, type, &NodeSpec::name);
    if (target == spec.nodes.end())
      throw InputError(R"({}: "{}" refers to "{:.100}", which is not declared)", where, column,
                       type);
    if (target->id_column == "none")
      throw InputError(R"({}: "{}" refers to {}, which has no id-column)", where, column, type);
  }
  const auto refuse = [&](std::string_view cause) {
    throw InputError("{}: [nodes.{}] {}", section.where, section.name, cause);
  };
  if (nodes.table.empty() && (!nodes.references.empty() || !nodes.date_columns.empty()))
    refuse("names columns, so it needs a file");
  if (!nodes.related && !nodes.date_columns.empty())
    refuse("has date-columns, which are for a schema with references");
  const bool own_time = !nodes.time_column.empty() && nodes.time_column != "none";
  if (!nodes.clock_column.empty() && (!own_time || nodes.table.empty()))
    refuse("has a clock-column, so it needs a file and its time-column");
  for (const std::string& column : nodes.time_from) {
    if (std::ranges::count(nodes.references, column, &NodeSpec::Reference::column) == 0)
      refuse(Format("takes its time from \"{}\", which is not among its references", column));
  }
  if (own_time && !nodes.time_from.empty()) refuse("has both time-column and time-from; give one");
}

EdgeSpec EdgesOf(const Section& section, const Path& folder) {
  EdgeSpec edges{.name = section.name};
  for (const Setting& setting : section.settings) {
    if (setting.key == "source") {
      edges.source_type = setting.value;
    } else if (setting.key == "target") {
      edges.target_type = setting.value;
    } else if (setting.key == "directed") {
      edges.directed = Truth(setting);
    } else if (setting.key == "relation") {
      edges.is_relation = Truth(setting);
    } else if (setting.key == "label-kind") {
      edges.label_kind = LabelKindOf(setting);
    } else if (setting.key == "no-label") {
      edges.no_label = setting.value;
    } else {
      if (setting.key == "repeats") RequireRepeats(setting.value, setting.where + ": repeats");
      SetField(setting, kEdgeFields, "source, target, directed, relation, label-kind, no-label",
               folder, edges);
    }
  }
  if (edges.file.empty() || edges.source_type.empty() || edges.target_type.empty()) {
    throw InputError("{}: [edges.{}] needs a file, and the node types of its source and target",
                     section.where, section.name);
  }
  return edges;
}

}  // namespace

GraphSpec ReadSchema(const Path& file, const Path& folder) {
  const toml::table root = ReadToml(file);
  for (const auto& [key, node] : root) {
    if (key == "nodes" || key == "edges") continue;
    throw InputError("{}: \"{:.60}\" is outside the sections [nodes.NAME] and [edges.NAME]",
                     Where(file, node), key.str());
  }
  const Path base = folder.empty() ? file.parent_path() : folder;
  GraphSpec spec;
  const std::vector<Section> types = SectionsOf(root, "nodes", file);
  if (types.empty()) throw InputError("{} has no section such as [nodes.NAME]", file.string());
  const bool related =
      std::ranges::any_of(types, [](const Section& each) { return !each.references.empty(); });
  for (const Section& section : types)
    spec.nodes.emplace_back(NodesOf(section, base)).related = related;
  for (size_t at = 0; at < types.size(); ++at) CheckReferences(types[at], spec.nodes[at], spec);
  for (const Section& section : SectionsOf(root, "edges", file))
    spec.edges.push_back(EdgesOf(section, base));
  if (spec.edges.empty() && !related)
    throw InputError("{} has no section such as [edges.NAME], and no references", file.string());
  return spec;
}

}  // namespace mqgnn
