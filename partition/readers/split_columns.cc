#include "partition/readers/split_columns.h"

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/tables/cells.h"

namespace mqgnn {

SplitColumns SplitColumns::Find(const Table& table, const ColumnQuery& query) {
  if (query.given == "none") return {};
  SplitColumns found{.names = table.Find(query)};
  // Alone, val or test may be any quantity.
  const bool bare = table.Find({.usual = {"train"}}) && table.Find({.usual = {"test"}});
  for (const Split split : kSplits) {
    std::vector<std::string> words = {std::string(kSplitNames[Index(split)])};
    if (split == Split::kValid) words.insert(words.end(), {"val", "validation"});
    ColumnQuery mask{.option = query.option};
    for (const std::string& word : words) {
      mask.usual.insert(mask.usual.end(), {word + "_mask", "is_" + word});
      if (bare) mask.usual.push_back(word);
    }
    found.masks[Index(split)] = table.Find(mask);
  }
  return found;
}

std::vector<size_t> SplitColumns::all() const {
  std::vector<size_t> columns;
  for (const std::optional<size_t>& column : {names, masks[0], masks[1], masks[2]}) {
    if (column) columns.push_back(*column);
  }
  return columns;
}

std::optional<Split> SplitColumns::Of(const TableBlock& block, int64_t row) const {
  std::string scratch;
  const std::string_view word = names ? block.Cell(row, *names, scratch) : "";
  std::optional<Split> found = SplitNamed(word);
  if (!found && !IsMissing(word)) {
    throw InputError("{}: the split is \"{:.60}\"; expected train, valid, test or nothing",
                     block.Where(row), word);
  }
  for (const Split split : kSplits) {
    const std::optional<size_t> mask = masks[Index(split)];
    const std::string_view cell = mask ? block.Cell(row, *mask, scratch) : "";
    const double value = IsMissing(cell) ? 0 : ParseCell(cell, false).value_or(-1);
    if (value == 0) continue;
    if (value != 1)
      throw InputError("{}: a mask is \"{:.60}\"; expected true or false", block.Where(row), cell);
    if (found && found != split) {
      throw InputError("{}: the row is in both the {} and the {} split; keep it in one",
                       block.Where(row), kSplitNames[Index(*found)], kSplitNames[Index(split)]);
    }
    found = split;
  }
  return found;
}

}  // namespace mqgnn
