#include "partition/prepare/labels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace mqgnn {

void AsClassValue(float& value) {
  const auto index = std::bit_cast<int32_t>(value);
  value = index == kNoLabel ? NAN : static_cast<float>(index);
}

Labels PrepareLabels(const NodeSet& nodes, const std::string& name, const Recipe& recipe,
                     const Workspace& workspace) {
  const std::optional<Fitted>& like = recipe.like;
  const LabelRows rows{.count = nodes.count(),
                       .name_of = [&nodes](int64_t node) { return nodes.IdOf(node); },
                       .nodes_held = nodes.count()};
  std::optional<EncodedLabels> encoded =
      EncodeLabels(nodes.labels, rows,
                   like && like->label_column == name ? like->labels : std::nullopt, workspace);
  if (!encoded) return {.labelled = std::vector<bool>(nodes.count())};
  Column& column = encoded->column;
  column.name = name;
  Labels labels{NodeColumn{column, encoded->scan, nodes.count() * column.row_bytes()},
                std::move(encoded->labelled)};
  if (column.label_kind() == LabelKind::kSeveral) return labels;
  labels.values.resize(nodes.count());
  encoded->scan([&](const RowBlock& block) {
    std::memcpy(&labels.values[block.rows.begin], block.data.data(), block.data.size());
  });
  if (labels.has_classes()) std::ranges::for_each(labels.values, AsClassValue);
  return labels;
}

}  // namespace mqgnn
