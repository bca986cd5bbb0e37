#include "common/base/csv.h"

#include <algorithm>
#include <cmath>

#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool IsBlank(char c) { return c == ' ' || c == '\t'; }
bool IsLineEnd(char c) { return c == '\n' || c == '\r'; }

size_t ClosingQuote(std::string_view text, size_t opening) {
  size_t close = text.find('"', opening + 1);
  while (close != kNone && text.substr(close).starts_with("\"\"")) {
    close = text.find('"', close + 2);
  }
  return close;
}

// Whether `before`, which starts a line, ends where a field starts.
bool AtFieldStart(std::string_view before, CsvDialect dialect) {
  if (dialect.comment != '\0' && before.starts_with(dialect.comment)) return false;
  for (; !before.empty(); before.remove_suffix(1)) {
    if (before.back() == dialect.delimiter) return true;
    if (!IsBlank(before.back())) return false;
    if (dialect.delimiter == ' ') return true;
  }
  return true;
}

bool LooksLikeFormula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of("' \n"), text.size()));
  return text.find_first_of("=+-@\t\r") == 0 && !std::isfinite(ParseNumber(text).value_or(NAN));
}

}  // namespace

bool CsvReader::Next() {
  while (!rest_.empty() && rest_ != "\x1A") {  // Old DOS tools end a file with Ctrl-Z.
    ReadRecord();
    if (!std::ranges::all_of(fields_, &std::string_view::empty)) return true;
  }
  return false;
}

std::string CsvReader::Where() const { return Format("{}:{}", name_, line_); }

inline bool CsvReader::EndsField(char c) const {
  return c == dialect_.delimiter || IsLineEnd(c) || (c == '\t' && dialect_.delimiter == ' ');
}

inline void CsvReader::SkipBlanks() {
  const char kept = dialect_.delimiter == '\t' ? '\t' : '\0';
  while (!rest_.empty() && IsBlank(rest_[0]) && rest_[0] != kept) rest_.remove_prefix(1);
}

inline std::string_view CsvReader::ReadPlain() {
  size_t end = 0;
  while (end < rest_.size() && !EndsField(rest_[end])) ++end;
  std::string_view field = rest_.substr(0, end);
  rest_.remove_prefix(end);
  while (!field.empty() && IsBlank(field.back())) field.remove_suffix(1);
  return field;
}

void CsvReader::ReadRecord() {
  fields_.clear();
  line_ = next_line_++;
  if (dialect_.comment != '\0' && rest_.starts_with(dialect_.comment)) {
    rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
  }
  for (SkipBlanks();; SkipBlanks()) {
    if (std::ssize(fields_) == kMostColumns) {
      throw InputError("{}: the row is over the limit of {}", Where(),
                       FormatCount(kMostColumns, "column"));
    }
    fields_.push_back(rest_.starts_with('"') ? ReadQuoted() : ReadPlain());
    SkipBlanks();
    if (rest_.empty() || IsLineEnd(rest_[0])) break;
    if (dialect_.delimiter == ' ') continue;
    if (rest_[0] != dialect_.delimiter) {
      throw InputError("{}: text follows a closing quote; double any quote inside a field",
                       Where());
    }
    rest_.remove_prefix(1);
  }
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);
}

std::string_view CsvReader::ReadQuoted() {
  const size_t close = ClosingQuote(rest_, 0);
  if (close == kNone) throw InputError("{}: a quote is never closed", Where());
  const std::string_view inside = rest_.substr(1, close - 1);
  next_line_ += std::ranges::count(inside, '\n');
  rest_.remove_prefix(close + 1);
  if (inside.find('"') == kNone) return inside;
  std::string& plain = unescaped_.emplace_back();
  for (size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) plain += inside[i];
  return plain;
}

size_t WholeRecords(std::string_view text, CsvDialect dialect) {
  if (text.ends_with('\r')) text.remove_suffix(1);  // A \n may follow.
  size_t whole = 0;
  for (size_t at = 0;;) {
    const size_t quote = std::min(text.find('"', at), text.size());
    const size_t line_end = text.substr(at, quote - at).find_last_of("\r\n");
    if (line_end != kNone) whole = at + line_end + 1;
    if (quote == text.size()) return whole;
    const bool opens = AtFieldStart(text.substr(whole, quote - whole), dialect);
    const size_t last = opens ? ClosingQuote(text, quote) : quote;
    if (last == kNone) return whole;
    at = last + 1;
  }
}

std::string CsvField(std::string_view text) {
  if (text.find_first_of(",;\t\"\r\n") == kNone && Trim(text) == text) return std::string(text);
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string GuardFormula(std::string_view text) {
  return Format("{}{}", LooksLikeFormula(text) ? "'" : "", text);
}

}  // namespace mqgnn
