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
};

std::string Where(const Path& file, const toml::node& node) {
  return Format("{}:{}", file.string(), node.source().begin.line);
}

// Those called [KIND.NAME], in the order of the file.
std::vector<Section> SectionsOf(const toml::table& root, std::string_view kind, const Path& file) {
  const toml::table* all = root[kind].as_table();
  if (all == nullptr || all->empty())
    throw InputError("{} has no section such as [{}.NAME]", file.string(), kind);
  std::vector<Section> sections;
  for (const auto& [name, node] : *all) {
    const std::string where = Where(file, node);
    if (!node.is_table())
      throw InputError("{}: start each type with a line such as [{}.NAME]", where, kind);
    Section& section = sections.emplace_back(
        Section{RequireTypeName(std::string(name.str()), where), where, node.source().begin});
    for (const auto& [key, value] : *node.as_table()) {
      std::string plain = ToLower(key.str());
      std::ranges::replace(plain, '_', '-');
      section.settings.push_back({plain, ValueText(value, Where(file, value)), Where(file, value)});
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
    } else {
      SetField(setting, kNodeFields, "count, label-kind, time-column", folder, nodes);
    }
  }
  return nodes;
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
    } else if (setting.key == "label-kind") {
      edges.label_kind = LabelKindOf(setting);
    } else if (setting.key == "no-label") {
      edges.no_label = setting.value;
    } else {
      if (setting.key == "repeats") RequireRepeats(setting.value, setting.where + ": repeats");
      SetField(setting, kEdgeFields, "source, target, directed, label-kind, no-label", folder,
               edges);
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
  for (const Section& section : SectionsOf(root, "nodes", file))
    spec.nodes.push_back(NodesOf(section, base));
  for (const Section& section : SectionsOf(root, "edges", file))
    spec.edges.push_back(EdgesOf(section, base));
  return spec;
}

}  // namespace mqgnn
