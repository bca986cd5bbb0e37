#include "common/tables/text_table.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/tables/text_layout.h"

namespace mqgnn {
namespace {

using Fields = std::span<const std::string_view>;

bool SameName(std::string_view a, std::string_view b) {
  return a.size() == b.size() && ToLower(a) == ToLower(b);
}

// Files that were joined keep their byte-order marks.
std::string_view WithoutMark(std::string_view field) {
  return field.starts_with("\uFEFF") ? field.substr(3) : field;
}

// Whether a quoted field, with `before` and `after` fields around it, would be whole rows without
// its quotes. Prose has commas too, but mostly with a blank after each.
bool HoldsRows(std::string_view field, char delimiter, int64_t before, int64_t after) {
  const int64_t breaks = std::ranges::count(field, '\n');
  const bool in_prose = delimiter != '\t';
  if (breaks < (in_prose ? 2 : 1) || delimiter == ' ' || before + after == 0 ||
      (in_prose && field.find(std::string{delimiter, ' '}, field.find('\n')) < field.rfind('\n'))) {
    return false;
  }
  for (int64_t at = 0; const auto line : std::views::split(field, '\n')) {
    const int64_t wanted = (at > 0 ? before : 0) + (at < breaks ? after : 0);
    if (std::ranges::count(line, delimiter) != wanted) return false;
    ++at;
  }
  return true;
}

class ParsedBlock final : public TableBlock {
 public:
  // Rows before `first_line` are left out, as is each repeat of the header.
  ParsedBlock(const TextBlock& block, const std::string& file, const TextLayout& layout,
              int64_t first_line)
      : reader_(block.text, file, layout.dialect, block.first_line), columns_(layout.columns) {
    while (reader_.Next()) {
      const Fields fields = reader_.fields();
      const std::string_view first = WithoutMark(fields[0]);
      if (reader_.line() < first_line) continue;
      if (!layout.header.empty() && first == layout.header[0] &&
          std::ranges::equal(fields.subspan(1), std::span(layout.header).subspan(1))) {
        continue;
      }
      if (IsRemark(reader_, block.text, layout.dialect.delimiter)) {
        ++remarks_;
        continue;
      }
      if (fields.size() < columns_ ||
          !std::ranges::all_of(fields.subspan(columns_), &std::string_view::empty)) {
        throw InputError("{}: the row has {}, but the {} on line {} has {}", reader_.Where(),
                         FormatCount(std::ssize(fields), "field"),
                         layout.header.empty() ? "first row" : "header", layout.first_line,
                         columns_);
      }
      if (reader_.may_span_lines()) RefuseSwallowedRows(layout.dialect.delimiter);
      cells_.push_back(first);
      for (size_t i = 1; i < columns_; ++i) cells_.push_back(fields[i]);
      lines_.push_back(reader_.line());
    }
  }

  int64_t remarks() const { return remarks_; }
  int64_t rows() const override { return std::ssize(lines_); }
  std::string_view Cell(int64_t row, size_t column, std::string& /*scratch*/) const override {
    return cells_[row * columns_ + column];
  }
  const std::string& file() const override { return reader_.name(); }
  int64_t line(int64_t row) const override { return lines_[row]; }

 private:
  void RefuseSwallowedRows(char delimiter) const {
    const auto columns = static_cast<int64_t>(columns_);
    for (int64_t at = 0; at < columns; ++at) {
      if (!HoldsRows(reader_.fields()[at], delimiter, at, columns - 1 - at)) continue;
      throw InputError(
          "{}: a stray quote seems to make one field of {}; remove it, or if that is text, save "
          "the table as Parquet",
          reader_.Where(), FormatCount(std::ranges::count(reader_.fields()[at], '\n') + 1, "row"));
    }
  }

  CsvReader reader_;
  size_t columns_;
  int64_t remarks_ = 0;
  std::vector<std::string_view> cells_;
  std::vector<int64_t> lines_;
};

std::string NameOf(char delimiter) {
  if (delimiter == '\t') return "tabs";
  if (delimiter == ' ') return "blanks";
  if (delimiter == '|') return "bars";
  return delimiter == ';' ? "semicolons" : "commas";
}

class TextTable final : public Table {
 public:
  TextTable(const std::string& source, std::vector<Path> files,
            const std::vector<ColumnQuery>& wanted, const TableOptions& options,
            const Workspace& workspace)
      : files_(std::move(files)), workspace_(workspace) {
    name_ = source;
    std::string sample;
    // Spark leaves empty shards.
    while (Trim(sample = SampleText(files_[0], workspace)).empty() && files_.size() > 1)
      files_.erase(files_.begin());
    layout_ = FindLayout(sample, files_[0], wanted, options);
    has_header_ = !layout_.header.empty();
    delimiter_ = layout_.dialect.delimiter;
    for (size_t i = 0; i < layout_.columns; ++i)
      columns_.push_back(ColumnOf(has_header_ ? layout_.header[i] : std::to_string(i + 1), i));
    form_ = Format("text with {}, {}", NameOf(delimiter_),
                   has_header_ ? Format("header on line {}", layout_.first_line) : "no header");
    if (layout_.dialect.comment != '\0')
      form_ += Format(", comments after {}", layout_.dialect.comment);
    if (files_.size() > 1) form_ += Format(", {} files", files_.size());
  }

  void Scan(const std::function<InOrder(const TableBlock&)>& work) override {
    int64_t remarks = 0;
    for (const Path& file : files_) {
      const int64_t first_line = FirstRowOf(file);
      ScanText(file, layout_.dialect, workspace_, [&](const TextBlock& text) {
        const auto block = std::make_shared<ParsedBlock>(text, file, layout_, first_line);
        return [block, &remarks, step = work(*block)] {
          remarks += block->remarks();
          if (step) step();
        };
      });
    }
    if (remarks > 0 && !std::exchange(remarks_reported_, true)) {
      LogInfo("{}: skipped {}; quote an id that starts with # or % and a blank", name_,
              FormatCount(remarks, "comment"));
    }
  }

 private:
  int64_t FirstRowOf(const Path& file) const {
    if (!has_header_) return 1;
    if (file == files_[0]) return layout_.first_line + 1;
    const std::string sample = SampleText(file, workspace_);
    CsvReader reader(
        std::string_view(sample).substr(0, WholeRecords(sample + '\n', layout_.dialect)), file,
        layout_.dialect);
    for (int row = 0; row <= kMostTitleRows && reader.Next(); ++row) {
      if (std::ranges::equal(reader.fields(), layout_.header, SameName)) return reader.line() + 1;
      const auto heads = [&](std::string_view field) {
        return !field.empty() && !ParseNumber(field) &&
               std::ranges::count(layout_.header, field) > 0;
      };
      if (row == 0 && std::ranges::any_of(reader.fields(), heads)) {
        throw InputError("{}: the header differs from that of {}, which is {}", reader.Where(),
                         files_[0].string(), Headings());
      }
    }
    return 1;
  }

  std::vector<Path> files_;
  const Workspace& workspace_;
  TextLayout layout_;
  bool remarks_reported_ = false;
};

}  // namespace

std::unique_ptr<Table> OpenTextTable(const std::string& source, const std::vector<Path>& files,
                                     const std::vector<ColumnQuery>& wanted,
                                     const TableOptions& options, const Workspace& workspace) {
  return std::make_unique<TextTable>(source, files, wanted, options, workspace);
}

}  // namespace mqgnn
