#include "partition/prepare/labels.h"

#include <bit>
#include <cstring>

namespace mqgnn {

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
  if (!labels.has_classes()) return labels;
  for (float& value : labels.values) value = static_cast<float>(std::bit_cast<int32_t>(value));
  return labels;
}

}  // namespace mqgnn
