#include "trainer/data/tasks/edge_encoder.h"

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/tables/cells.h"

namespace mqgnn {

EdgeEncoder::EdgeEncoder(const GraphInfo& graph, int type) {
  const Column* labels = graph.FindEdgeColumn(kLabelColumn);
  several_labels_ = labels != nullptr && labels->label_kind() == LabelKind::kSeveral;
  if (labels != nullptr && SplitEdgeType(graph) == type) {
    label_column_ = GivenOption(graph, "edge-label-column");
    if (labels->label_kind() == LabelKind::kClass) classes_ = labels->categories;
  }
  const std::string type_name = graph.edge_types.empty() ? "" : graph.edge_types[type].name;
  for (const auto& [kind, fields] :
       {std::pair(kEdgeFeatures, &features_), std::pair(kEdgeOutcomes, &outcomes_)}) {
    const Transform* found = FindTransform(graph.transforms, kind, type_name);
    for (size_t i = 0; found != nullptr && i < found->names.size(); ++i) {
      const std::string& name = found->names[i];
      Field field{
          .column = name, .mean = found->values.at(2 * i), .scale = found->values.at(2 * i + 1)};
      if (const size_t equals = name.find('='); equals != name.npos) {
        field.category = name.substr(equals + 1);
        field.column.resize(equals);
      } else if (const size_t open = name.rfind('['); open != name.npos && name.ends_with(']')) {
        field.item = ParseInteger(name.substr(open + 1, name.size() - open - 2));
        if (field.item) field.column.resize(open);
      }
      fields->push_back(std::move(field));
    }
  }
  const Transform* fills =
      FindTransform(graph.transforms, kFillMissing, std::string(kFilledEdges) + type_name);
  for (size_t i = 0; fills != nullptr && i < features_.size(); ++i)
    features_[i].fill = fills->values.at(i);
}

std::vector<std::string> EdgeEncoder::ColumnsOf(const std::vector<Field>& fields) {
  std::vector<std::string> columns;
  for (const Field& field : fields) {
    if (columns.empty() || columns.back() != field.column) columns.push_back(field.column);
  }
  return columns;
}

// JSON spells truth in its own way, and floating point adds a fraction.
bool EdgeEncoder::IsCategory(std::string_view cell, const std::string& category) const {
  const auto is_it = [&](std::string_view text) {
    return text == category || WholeNumberIn(text) == category ||
           ((text == "true" || text == "false") && text == ToLower(category));
  };
  return is_it(cell) || (several_labels_ && std::ranges::any_of(SplitList(cell, ",;|"), is_it));
}

std::optional<float> EdgeEncoder::ValueOf(const Field& field,
                                          const std::optional<std::string>& cell) const {
  if (!cell && !field.fill) return std::nullopt;
  const std::string_view text = cell ? Trim(*cell) : "";
  if (field.category) {
    if (IsCategory(text, *field.category)) return 1;
    const auto has_it = [&](const Field& other) {
      return other.column == field.column && other.category == text;
    };
    if (text.size() == field.category->size() && ToLower(text) == ToLower(*field.category) &&
        std::ranges::none_of(features_, has_it) && std::ranges::none_of(outcomes_, has_it)) {
      throw InputError(R"("{}" is "{:.60}", which the dataset writes as "{:.60}"; write it so)",
                       field.column, text, *field.category);
    }
    return 0;
  }
  std::optional<double> raw = field.fill;
  if (!IsMissing(text)) {
    std::vector<float> items;
    const bool listed = field.item && ParseList(text, items) && *field.item < items.size();
    raw = listed ? items[*field.item]
                 : static_cast<float>(field.item ? NAN : ParseCell(text, false).value_or(NAN));
  }
  if (!raw) return std::nullopt;
  const auto value = static_cast<float>((*raw - field.mean) / field.scale);
  if (std::isfinite(value)) return value;
  throw InputError(R"("{}" is "{:.60}"; expected {} such as 1.5)", field.column, text,
                   field.item ? "a whole list of numbers" : "a finite number");
}

void EdgeEncoder::AppendFeatures(const Cells& cells, std::vector<float>& row) const {
  for (const Field& field : features_) {
    const std::optional<float> value = ValueOf(field, cells(field.column));
    if (!value) throw InputError("the edge's feature \"{}\" is missing", field.column);
    row.push_back(*value);
  }
}

void EdgeEncoder::AppendOutcomes(const Cells& cells, std::vector<float>& row) const {
  const std::string label = label_column_ ? cells(*label_column_).value_or("") : "";
  const auto is_it = [&](const std::string& name) { return IsCategory(Trim(label), name); };
  if (!classes_.empty() && !IsMissing(Trim(label)) && std::ranges::none_of(classes_, is_it)) {
    throw InputError("its label is \"{:.60}\"; expected one of {:.400}, or none", label,
                     Join(classes_, ", "));
  }
  for (const Field& field : outcomes_)
    row.push_back(ValueOf(field, cells(field.column)).value_or(0));
}

}  // namespace mqgnn
