#include "model_server/given_features.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "common/base/text.h"
#include "common/tables/cells.h"
#include "model_server/extension.h"

namespace mqgnn {

using nlohmann::json;

namespace {

float FeatureValue(const json& value, std::string_view name) {
  if (value.is_null()) return NAN;
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_string()) {
    const std::string_view cell = Trim(value.get_ref<const std::string&>());
    if (IsMissing(cell)) return NAN;
    if (const std::optional<double> number = ParseCell(cell, false))
      return static_cast<float>(*number);
  }
  if (!value.is_number()) throw InputError("the node's feature {} is not a number", name);
  return static_cast<float>(value.get<double>());
}

// JSON spells truth and numbers in its own way, and not as the table did.
bool IsCategory(const json& value, std::string_view category) {
  if (value.is_string()) {
    const std::string_view cell = Trim(value.get_ref<const std::string&>());
    return cell == category || WholeNumberIn(cell) == category;
  }
  if (value.is_boolean()) return ToLower(category) == value.dump();
  return value.is_number() && (value.is_number_integer() && ParseInteger(category)
                                   ? category == value.dump()
                                   : ParseNumber(category) == value.get<double>());
}

// A categorical column has a feature COLUMN=VALUE for each value that the dataset knows.
std::vector<float> FeaturesByName(const json& given, const std::vector<std::string>& names,
                                  bool categories) {
  if (names[0].empty())
    throw InputError("the dataset's features have no names; give them as an array");
  std::vector<float> row;
  row.reserve(names.size());
  for (const std::string& name : names)
    row.push_back(categories && name.find('=') != name.npos ? 0 : NAN);
  std::set<std::string> seen;
  const auto note = [&](const std::string& name) {
    if (!seen.insert(name).second)
      throw InputError("the node's feature {:.80} is given twice", name);
  };
  for (const auto& item : given.items()) {
    const json& value = item.value();
    auto found = std::ranges::find(names, item.key());
    if (found == names.end()) found = std::ranges::find(names, ToLower(item.key()), ToLower);
    if (found != names.end()) {
      note(*found);
      row[found - names.begin()] = FeatureValue(value, *found);
      continue;
    }
    // Two columns may differ only in their case.
    const bool exact = std::ranges::any_of(
        names, [&](const std::string& name) { return name.starts_with(item.key() + "="); });
    const auto spelt = [exact](const std::string& text) { return exact ? text : ToLower(text); };
    const std::string start = spelt(item.key()) + "=";
    bool known = false;
    bool matched = false;
    std::string other_case;
    for (size_t i = 0; i < names.size(); ++i) {
      if (!spelt(names[i]).starts_with(start)) continue;
      if (!known) note(names[i].substr(0, item.key().size()));
      if (value.is_structured())
        throw InputError("the node's feature {} must be one value", item.key());
      const std::string category = names[i].substr(start.size());
      row[i] = IsCategory(value, category) ? 1 : 0;
      known = true;
      matched |= row[i] == 1;
      if (value.is_string() && ToLower(Trim(value.get<std::string>())) == ToLower(category))
        other_case = category;
    }
    if (!matched && !other_case.empty()) {
      throw InputError(
          R"(the node's feature {:.80} is {:.80}, which the dataset writes as "{:.80}"; write it so)",
          item.key(), value.dump(), other_case);
    }
    if (!known)
      throw InputError("the model has no feature \"{:.80}\"; GET /v1/model lists them", item.key());
  }
  return row;
}

}  // namespace

std::vector<float> FeaturesIn(const json& given, const GraphInfo& graph, int type) {
  const std::vector<std::string> names = FeatureNamesOfType(graph, type);
  if (names.empty()) {
    throw InputError(
        "such nodes have no features, and the model learned a row for each; partition a graph that "
        "has the new one");
  }
  const bool categories =
      std::ranges::count(graph.transforms, kCategoricalColumns, &Transform::kind) > 0;
  if (given.is_object() && given.size() <= 2 * names.size())
    return FeaturesByName(given, names, categories);
  if (!given.is_array() || given.size() != names.size()) {
    throw InputError("\"features\" must have {}, as an array or by name{}",
                     FormatCount(std::ssize(names), "number"),
                     given.is_structured() ? Format(", and has {}", given.size()) : "");
  }
  std::vector<float> row;
  for (const json& value : given) row.push_back(FeatureValue(value, std::to_string(row.size())));
  return row;
}

}  // namespace mqgnn
