#include "common/base/csv.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {

CsvReader::CsvReader(const Path& path) : name_(path.string()), file_(path) {
  const std::string_view start = file_.text().substr(0, 4096);
  if (start.starts_with("\x1F\x8B")) throw InputError("{} is compressed; unpack it first", name_);
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    throw InputError("{} is UTF-16; save it as UTF-8, or convert it with iconv", name_);
  }
  if (start.find('\0') != std::string_view::npos) {
    throw InputError("{} is not UTF-8 text; export the table as CSV in UTF-8", name_);
  }
  Rewind(',');
}

void CsvReader::Rewind(char delimiter) {
  delimiter_ = delimiter;
  rest_ = file_.text();
  if (rest_.starts_with("\xEF\xBB\xBF")) rest_.remove_prefix(3);
  next_line_ = 1;
}

bool CsvReader::Next() {
  while (!rest_.empty() && rest_ != "\x1A") {  // Old DOS tools end a file with Ctrl-Z.
    ReadRecord();
    if (!std::ranges::all_of(fields_, &std::string_view::empty)) return true;
  }
  return false;
}

std::string CsvReader::Where() const { return Format("{}:{}", name_, line_); }

bool CsvReader::AtFieldEnd() const {
  return rest_.empty() || rest_[0] == delimiter_ || rest_[0] == '\n' || rest_[0] == '\r';
}

void CsvReader::SkipBlanks() {
  while (!AtFieldEnd() && (rest_[0] == ' ' || rest_[0] == '\t')) rest_.remove_prefix(1);
}

void CsvReader::ReadRecord() {
  fields_.clear();
  unescaped_.clear();
  line_ = next_line_++;
  while (true) {
    SkipBlanks();
    if (rest_.starts_with('"')) {
      fields_.push_back(ReadQuoted());
    } else {
      const std::string_view start = rest_;
      while (!AtFieldEnd()) rest_.remove_prefix(1);
      fields_.push_back(Trim(start.substr(0, start.size() - rest_.size())));
    }
    if (!rest_.starts_with(delimiter_)) break;
    rest_.remove_prefix(1);
  }
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);
}

std::string_view CsvReader::ReadQuoted() {
  size_t close = rest_.find('"', 1);
  while (close != std::string_view::npos && rest_.substr(close).starts_with("\"\"")) {
    close = rest_.find('"', close + 2);
  }
  if (close == std::string_view::npos) throw InputError("{}: a quote is never closed", Where());
  const std::string_view inside = rest_.substr(1, close - 1);
  next_line_ += std::ranges::count(inside, '\n');
  rest_.remove_prefix(close + 1);
  SkipBlanks();
  if (!AtFieldEnd()) {
    throw InputError("{}: text follows a closing quote; double any quote inside a field", Where());
  }
  if (inside.find('"') == std::string_view::npos) return inside;
  std::vector<char>& plain = unescaped_.emplace_back();
  for (size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) plain.push_back(inside[i]);
  return {plain.data(), plain.size()};
}

std::string CsvField(std::string_view text) {
  if (text.find_first_of(",\"\r\n") == std::string_view::npos && Trim(text) == text) {
    return std::string(text);
  }
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace mqgnn
