#include "partition/readers/edge_cells.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/tables/cells.h"

namespace mqgnn {

EdgeCells::EdgeCells(const Table& table, const EdgeColumns& columns, const EdgeSpec& spec,
                     const Reading& reading)
    : table_(table), columns_(columns) {
  const Path& folder = reading.workspace.folder;
  for (const FieldColumns* own : {&columns.features, &columns.outcomes}) {
    const bool outcomes = own == &columns.outcomes;
    const std::string_view remedy = outcomes
                                        ? "name other columns, or none, in --outcome-columns"
                                        : "name other columns, or none, in --edge-feature-columns";
    Fields& fields = fields_.emplace_back(Fields{
        *own, NumberColumns(table, own->numbers, outcomes || reading.options.gaps_allowed, remedy),
        std::make_shared<Spool>(folder)});
    for (const size_t column : own->categories)
      fields.categories.emplace_back(table.name(), table.columns()[column].name, folder, remedy);
  }
  if (columns.time) values_.times.emplace(table.name(), folder);
  if (columns.weight && table.has_header())
    values_.weight_name = table.columns()[*columns.weight].name;
  if (!columns.label) return;
  values_.label_name = table.columns()[*columns.label].name;
  values_.labels = {table.name(), std::make_shared<TextSpool>(folder), spec.label_kind, false,
                    spec.no_label};
}

EdgeCells::Parsed EdgeCells::Parse(const TableBlock& block) const {
  Parsed parsed{.refused = std::vector<bool>(block.rows())};
  for (int64_t row = 0; columns_.time && row < block.rows(); ++row)
    parsed.times.push_back(TimeList::Parse(block, row, *columns_.time));
  for (size_t kind = 0; kind < fields_.size(); ++kind) {
    const NumberColumns& numbers = fields_[kind].numbers;
    for (int64_t row = 0; numbers.width() > 0 && row < block.rows(); ++row) {
      try {
        numbers.Parse(block, row, "", parsed.numbers[kind]);
      } catch (const InputError&) {  // The row may yet be dropped.
        parsed.refused[row] = true;
        parsed.numbers[kind].resize((row + 1) * numbers.width());
      }
    }
  }
  return parsed;
}

void EdgeCells::Add(const TableBlock& block, const Parsed& parsed, std::span<const int64_t> rows) {
  std::string scratch;
  rows_ += std::ssize(rows);
  for (size_t kind = 0; kind < fields_.size(); ++kind) {
    Fields& fields = fields_[kind];
    const int64_t width = fields.numbers.width();
    for (const int64_t row : rows.first(width > 0 ? rows.size() : 0)) {
      if (std::vector<float> unused; parsed.refused[row])
        fields.numbers.Parse(block, row, "", unused);
      fields.spool->Append(std::span(parsed.numbers[kind]).subspan(row * width, width));
    }
    for (size_t i = 0; i < fields.categories.size(); ++i) {
      for (const int64_t row : rows)
        fields.categories[i].Add(block.Cell(row, fields.columns.categories[i], scratch));
    }
  }
  if (values_.times && columns_.time) {
    for (const int64_t row : rows)
      values_.times->Add(parsed.times[row], block, row, *columns_.time);
  }
  if (!columns_.label) return;
  for (const int64_t row : rows) {
    values_.labels.texts->Append(
        WithDecimalPoint(block.Cell(row, *columns_.label, scratch), columns_.decimal_comma));
  }
}

std::vector<FeatureBlock> EdgeCells::BlocksOf(const Fields& fields) const {
  std::vector<FeatureBlock> blocks;
  if (fields.numbers.width() > 0) {
    blocks.push_back(fields.numbers.BlockOn(fields.spool, rows_));
    blocks.back().names = fields.numbers.Names();
  }
  for (size_t i = 0; i < fields.categories.size(); ++i) {
    blocks.push_back(fields.categories[i].Block());
    const size_t column = fields.columns.categories[i];
    if (column != columns_.type || columns_.time || blocks.back().width > 1) continue;
    blocks.pop_back();
    LogInfo("{}: {} has only one value, and is not used", table_.name(), table_.Describe(column));
  }
  return blocks;
}

EdgeValues EdgeCells::Finish() {
  values_.features = BlocksOf(fields_[0]);
  values_.outcomes = BlocksOf(fields_[1]);
  return std::move(values_);
}

}  // namespace mqgnn
