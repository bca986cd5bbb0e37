#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace mqgnn {

inline constexpr int64_t kMostColumns = 100'000;

struct CsvDialect {
  char delimiter = ',';  // A space stands for any run of spaces and tabs.
  char comment = '\0';   // Lines that start with it are skipped.
};

// Reads the records of delimited text (RFC 4180). It accepts any line ending, skips empty rows, and
// drops blanks around a field unless they are quoted. Fields live as long as it and the text do.
class CsvReader {
 public:
  CsvReader(std::string_view text, std::string name, CsvDialect dialect, int64_t first_line = 1)
      : name_(std::move(name)), rest_(text), dialect_(dialect), next_line_(first_line) {}

  // Moves to the next record. False at the end.
  bool Next();

  const std::vector<std::string_view>& fields() const { return fields_; }

  const std::string& name() const { return name_; }
  int64_t line() const { return line_; }  // Where the record starts.
  std::string Where() const;              // file:line
  bool may_span_lines() const { return next_line_ > line_ + 1 || rest_.empty(); }

 private:
  void ReadRecord();
  std::string_view ReadPlain();
  std::string_view ReadQuoted();
  bool EndsField(char c) const;
  void SkipBlanks();

  std::string name_;
  std::string_view rest_;
  CsvDialect dialect_;
  int64_t line_ = 0;
  int64_t next_line_;
  std::vector<std::string_view> fields_;
  std::deque<std::string> unescaped_;  // Backs the fields that held doubled quotes.
};

// The length of the records at the start of `text` that are complete, whatever follows it.
size_t WholeRecords(std::string_view text, CsvDialect dialect);

// `text` as one field of a comma-separated record, quoted where needed.
std::string CsvField(std::string_view text);

// Puts an apostrophe before text that a spreadsheet would run as a formula, and before text that
// already looks like the result, so that it can always be undone. Numbers stay as they are.
std::string GuardFormula(std::string_view text);

}  // namespace mqgnn
