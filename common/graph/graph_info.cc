#include "common/graph/graph_info.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "common/base/error.h"
#include "common/graph/edge_data.h"

namespace mqgnn {
namespace {

template <class Field>
int64_t Total(const std::vector<PartInfo>& parts, Field field) {
  int64_t total = 0;
  for (const PartInfo& part : parts) total += std::invoke(field, part);
  return total;
}

double Ratio(int64_t above, int64_t below, double if_none) {
  return below == 0 ? if_none : static_cast<double>(above) / static_cast<double>(below);
}

}  // namespace

LabelKind Column::label_kind() const {
  if (dtype.kind == 'f') return LabelKind::kNumber;
  return dtype.size == 1 ? LabelKind::kSeveral : LabelKind::kClass;
}

const Transform* FindTransform(std::span<const Transform> transforms, std::string_view kind,
                               std::string_view column) {
  const auto found = std::ranges::find_if(transforms, [&](const Transform& each) {
    return each.kind == kind && each.column == column;
  });
  return found == transforms.end() ? nullptr : &*found;
}

int64_t GraphInfo::nodes() const { return Total(parts, &PartInfo::nodes); }

int64_t GraphInfo::edges() const { return Total(parts, &PartInfo::edges); }

int64_t GraphInfo::items(Split split) const {
  return Total(parts, [split](const PartInfo& part) { return part.items[Index(split)]; });
}

double GraphInfo::edge_cut() const { return Ratio(Total(parts, &PartInfo::cut_edges), edges(), 0); }

double GraphInfo::train_imbalance() const {
  int64_t largest = 0;
  for (const PartInfo& part : parts) largest = std::max(largest, part.items[Index(Split::kTrain)]);
  return Ratio(largest * num_parts(), items(Split::kTrain), 1);
}

int64_t GraphInfo::feature_width() const {
  const Column* column = FindColumn(kFeatureColumn);
  return column == nullptr ? 0 : column->width;
}

int64_t GraphInfo::edge_feature_width() const {
  const Column* column = FindEdgeColumn(kFeatureColumn);
  return column == nullptr ? 0 : column->width;
}

bool GraphInfo::timed() const { return FindEdgeColumn(kTimeColumn) != nullptr; }

int64_t GraphInfo::classes() const {
  const Column* column = FindColumn(kLabelColumn);
  if (column == nullptr || column->label_kind() != LabelKind::kClass) return 0;
  return std::ssize(column->categories);
}

Range GraphInfo::SlotsOfType(int part, int node_type) const {
  if (node_type == kAllTypes) return {.end = parts[part].nodes};
  const std::vector<int64_t>& counts = parts[part].nodes_by_type;
  const int64_t begin = std::reduce(counts.begin(), counts.begin() + node_type);
  return {.begin = begin, .end = begin + counts[node_type]};
}

int64_t GraphInfo::NodesOfType(int node_type) const {
  return Total(parts, [node_type](const PartInfo& part) { return part.nodes_by_type[node_type]; });
}

const Column* GraphInfo::FindColumn(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

const Column* GraphInfo::FindEdgeColumn(std::string_view name) const {
  const auto found = std::ranges::find(edge_columns, name, &Column::name);
  return found == edge_columns.end() ? nullptr : &*found;
}

const Column& GraphInfo::GetColumn(std::string_view name) const {
  const Column* column = FindColumn(name);
  if (column == nullptr) throw InputError("the dataset has no node column \"{}\"", name);
  return *column;
}

PartRanges::PartRanges(const GraphInfo& info) : starts_{0} {
  for (const PartInfo& part : info.parts) starts_.push_back(starts_.back() + part.nodes);
}

PartRanges PartRanges::ByType(const GraphInfo& info) {
  PartRanges ranges(info);
  if (info.node_types.size() < 2) return ranges;
  std::vector<int64_t>& starts = ranges.starts_ = {0};
  for (const PartInfo& part : info.parts) {
    for (const int64_t nodes : part.nodes_by_type) starts.push_back(starts.back() + nodes);
  }
  return ranges;
}

}  // namespace mqgnn
