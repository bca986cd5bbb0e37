#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/tables/text_blocks.h"

namespace mqgnn {

// A column that a reader looks for. Names match in any letter case.
struct ColumnQuery {
  std::string option;  // The option that names it.
  std::string given;   // Its value, if any. A number also finds the column at that place.
  std::vector<std::string> usual;
  bool required = true;  // If not, the usual names stand in for a given one that is absent.
};

// A column's heading, in which Neo4j, Neptune and RecBole also write its role or type.
struct TableColumn {
  enum class Kind : uint8_t { kAny, kText, kList };

  static TableColumn FromHeading(std::string_view heading);

  bool IsCalled(std::string_view other) const;
  bool Matches(const ColumnQuery& query) const;

  std::string heading;
  std::string name;      // Without the type.
  std::string role;      // id, source or target, if the heading says so.
  std::string id_space;  // For a column of ids, if the heading names the kind of node.
  Kind kind = Kind::kAny;
};

// Consecutive rows of a table.
class TableBlock {
 public:
  virtual ~TableBlock() = default;

  virtual int64_t rows() const = 0;

  // The result may live in `scratch`.
  virtual std::string_view Cell(int64_t row, size_t column, std::string& scratch) const = 0;

  // If the file stores the column as numbers or lists of them, appends those, with NaN for a gap.
  virtual bool Numbers(int64_t /*row*/, size_t /*column*/, std::vector<float>& /*out*/) const {
    return false;
  }

  virtual const std::string& file() const = 0;
  virtual int64_t line(int64_t row) const = 0;  // In a file without lines, the row, from 1.

  std::string Where(int64_t row) const;  // file:line
};

struct TableOptions {
  std::optional<bool> header;  // Whether text has one, if known.
  // For a list of ids: only the wanted names make a header, and a lone id is all of its line.
  bool list = false;
};

// Delimited text, Parquet or Arrow, in one or more files with the same columns.
class Table {
 public:
  virtual ~Table() = default;

  const std::string& name() const { return name_; }
  const std::vector<TableColumn>& columns() const { return columns_; }
  bool has_header() const { return has_header_; }  // Without one, the headings are 1, 2 and so on.
  char delimiter() const { return delimiter_; }    // 0 unless it is text.
  const std::string& form() const { return form_; }  // For the report.

  // Throws if two columns match, or if none has a given name that is required.
  std::optional<size_t> Find(const ColumnQuery& query) const;

  std::string Headings() const;
  std::string Describe(size_t column) const;  // "age", or column 3

  // Runs `work` on each block as a task. A block outlives both steps.
  virtual void Scan(const std::function<InOrder(const TableBlock&)>& work) = 0;

 protected:
  std::string name_;
  std::vector<TableColumn> columns_;
  bool has_header_ = true;
  char delimiter_ = '\0';
  std::string form_;
};

// In text, the header is the first row that has all `wanted` columns, and rows above it are titles.
// Folders such as year=2024 below the source add a column.
std::unique_ptr<Table> OpenTable(const std::string& source, const std::vector<ColumnQuery>& wanted,
                                 const TableOptions& options, const Workspace& workspace);

}  // namespace mqgnn
