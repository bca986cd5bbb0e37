#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/files.h"

namespace mqgnn {

// Reads the records of a UTF-8 file of delimited text (RFC 4180). It accepts a byte-order mark and
// any line ending, skips empty rows, and drops blanks around a field unless they are quoted.
class CsvReader {
 public:
  explicit CsvReader(const Path& path);

  // Goes back to the first record, and splits at `delimiter` from there.
  void Rewind(char delimiter);

  // Moves to the next record. False at the end.
  bool Next();

  // Valid until the next call of Next.
  const std::vector<std::string_view>& fields() const { return fields_; }

  const std::string& name() const { return name_; }
  int64_t line() const { return line_; }  // Where the record starts, from 1.
  std::string Where() const;              // file:line

 private:
  void ReadRecord();
  std::string_view ReadQuoted();
  bool AtFieldEnd() const;
  void SkipBlanks();

  std::string name_;
  MappedFile file_;
  std::string_view rest_;
  char delimiter_ = ',';
  int64_t line_ = 0;
  int64_t next_line_ = 1;
  std::vector<std::string_view> fields_;
  std::vector<std::vector<char>> unescaped_;  // Backs the fields that held doubled quotes.
};

// `text` as one field of a comma-separated record, quoted where needed.
std::string CsvField(std::string_view text);

}  // namespace mqgnn
