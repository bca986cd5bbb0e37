#include "common/tables/keyed_table.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "common/base/error.h"

namespace mqgnn {
namespace {

using FolderKeys = std::map<std::string, std::string>;

std::string Unescaped(std::string_view text) {
  if (text == "__HIVE_DEFAULT_PARTITION__") return "";
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t code = 0;
    const bool escaped =
        text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(&text[at + 1], &text[at + 2] + 1, code, 16).ptr == &text[at + 2] + 1;
    plain += escaped ? static_cast<char>(code) : text[at];
    at += escaped ? 2 : 0;
  }
  return plain;
}

FolderKeys KeysOf(const Path& file, const Table& table) {
  const Path source = table.name();
  FolderKeys keys;
  for (const Path& folder : file.parent_path()) {
    const std::string name = folder.string();
    const size_t equals = name.find('=');
    if (equals == std::string::npos || std::ranges::find(source, folder) != source.end()) continue;
    const std::string key = Unescaped(name.substr(0, equals));
    if (!table.Find({.usual = {key}})) keys[key] = Unescaped(name.substr(equals + 1));
  }
  return keys;
}

class KeyedBlock final : public TableBlock {
 public:
  KeyedBlock(const TableBlock& block, size_t stored, const std::vector<std::string>& values)
      : block_(block), stored_(stored), values_(values) {}

  int64_t rows() const override { return block_.rows(); }
  std::string_view Cell(int64_t row, size_t column, std::string& scratch) const override {
    return column < stored_ ? block_.Cell(row, column, scratch) : values_[column - stored_];
  }
  bool Numbers(int64_t row, size_t column, std::vector<float>& out) const override {
    return column < stored_ && block_.Numbers(row, column, out);
  }
  const std::string& file() const override { return block_.file(); }
  int64_t line(int64_t row) const override { return block_.line(row); }

 private:
  const TableBlock& block_;
  size_t stored_;
  const std::vector<std::string>& values_;
};

class KeyedTable final : public Table {
 public:
  KeyedTable(std::unique_ptr<Table> table, const std::vector<Path>& files)
      : Table(*table), table_(std::move(table)) {
    const FolderKeys first = KeysOf(files[0], *table_);
    for (const auto& [key, value] : first) columns_.push_back(TableColumn::FromHeading(key));
    for (const Path& file : files) {
      const FolderKeys keys = KeysOf(file, *table_);
      if (!std::ranges::equal(keys, first, {}, &FolderKeys::value_type::first,
                              &FolderKeys::value_type::first)) {
        throw InputError("the folders of {} and {} name different columns", files[0].string(),
                         file.string());
      }
      for (const auto& [key, value] : keys) values_[file].push_back(value);
    }
  }

  void Scan(const std::function<InOrder(const TableBlock&)>& work) override {
    table_->Scan([&](const TableBlock& stored) {
      const auto block =
          std::make_shared<KeyedBlock>(stored, table_->columns().size(), values_.at(stored.file()));
      return [block, step = work(*block)] {
        if (step) step();
      };
    });
  }

 private:
  std::unique_ptr<Table> table_;
  std::map<std::string, std::vector<std::string>> values_;  // By file.
};

}  // namespace

std::unique_ptr<Table> WithFolderKeys(std::unique_ptr<Table> table,
                                      const std::vector<Path>& files) {
  const auto has_keys = [&](const Path& file) { return !KeysOf(file, *table).empty(); };
  if (std::ranges::none_of(files, has_keys)) return table;
  return std::make_unique<KeyedTable>(std::move(table), files);
}

}  // namespace mqgnn
