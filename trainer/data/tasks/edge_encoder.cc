#include "trainer/data/tasks/edge_encoder.h"

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/tables/cells.h"

namespace mqgnn {

EdgeEncoder::EdgeEncoder(const GraphInfo& graph, int type) {
  for (const auto& [kind, fields] :
       {std::pair(kEdgeFeatures, &features_), std::pair(kEdgeOutcomes, &outcomes_)}) {
    const Transform* found = FindTransform(
        graph.transforms, kind, graph.edge_types.empty() ? "" : graph.edge_types[type].name);
    for (size_t i = 0; found != nullptr && i < found->names.size(); ++i) {
      const std::string& name = found->names[i];
      const size_t equals = name.find('=');
      fields->push_back(
          {name.substr(0, equals),
           equals == name.npos ? std::nullopt : std::optional(name.substr(equals + 1)),
           found->values.at(2 * i), found->values.at(2 * i + 1)});
    }
  }
}

std::vector<std::string> EdgeEncoder::ColumnsOf(const std::vector<Field>& fields) {
  std::vector<std::string> columns;
  for (const Field& field : fields) {
    if (columns.empty() || columns.back() != field.column) columns.push_back(field.column);
  }
  return columns;
}

std::optional<float> EdgeEncoder::ValueOf(const Field& field,
                                          const std::optional<std::string>& cell) {
  if (!cell) return std::nullopt;
  const std::string_view text = Trim(*cell);
  if (field.category)
    return text == field.category || WholeNumberIn(text) == field.category ? 1 : 0;
  if (IsMissing(text)) return std::nullopt;
  const auto number = static_cast<float>(ParseCell(text, false).value_or(NAN));
  if (std::isfinite(number)) return static_cast<float>((number - field.mean) / field.scale);
  throw InputError(R"("{}" is "{:.60}"; expected a finite number such as 1.5)", field.column, text);
}

void EdgeEncoder::AppendFeatures(const Cells& cells, std::vector<float>& row) const {
  for (const Field& field : features_) {
    const std::optional<float> value = ValueOf(field, cells(field.column));
    if (!value) throw InputError("the edge's feature \"{}\" is missing", field.column);
    row.push_back(*value);
  }
}

void EdgeEncoder::AppendOutcomes(const Cells& cells, std::vector<float>& row) const {
  for (const Field& field : outcomes_)
    row.push_back(ValueOf(field, cells(field.column)).value_or(0));
}

}  // namespace mqgnn
