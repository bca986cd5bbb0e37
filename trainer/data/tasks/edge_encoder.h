#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/graph/edge_data.h"

namespace mqgnn {

// Turns the cells of an edge that a dataset does not have into the row that it would store.
class EdgeEncoder {
 public:
  // The text of one of the edge's columns, if it has that.
  using Cells = std::function<std::optional<std::string>(const std::string& column)>;

  EdgeEncoder(const GraphInfo& graph, int type);

  // The input's columns that its features come from, and those of its outcomes.
  std::vector<std::string> feature_columns() const { return ColumnsOf(features_); }
  std::vector<std::string> outcome_columns() const { return ColumnsOf(outcomes_); }
  const std::optional<std::string>& label_column() const { return label_column_; }

  // Both append. They throw InputError, without a place, for a cell that is no number, an unknown
  // class, and a feature that is missing and has no fill. A missing outcome is not known yet.
  void AppendFeatures(const Cells& cells, std::vector<float>& row) const;
  void AppendOutcomes(const Cells& cells, std::vector<float>& row) const;

 private:
  struct Field {
    std::string column;
    std::optional<std::string> category;
    std::optional<size_t> item;  // Of a list.
    double mean = 0;
    double scale = 1;
    std::optional<double> fill;
  };

  static std::vector<std::string> ColumnsOf(const std::vector<Field>& fields);
  bool IsCategory(std::string_view cell, const std::string& category) const;
  std::optional<float> ValueOf(const Field& field, const std::optional<std::string>& cell) const;

  bool several_labels_;
  std::optional<std::string> label_column_;
  std::vector<std::string> classes_;
  std::vector<Field> features_;
  std::vector<Field> outcomes_;
};

}  // namespace mqgnn
