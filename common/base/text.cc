#include "common/base/text.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

namespace mqgnn {
namespace {

template <class T>
std::optional<T> ParseWhole(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const char* begin = std::to_address(text.begin());
  const auto [stop, error] = std::from_chars(begin, begin + text.size(), value);
  if (error != std::errc() || stop != begin + text.size()) return std::nullopt;
  return value;
}

}  // namespace

std::string_view Trim(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string ToLower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string> SplitText(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  if (text.empty()) return pieces;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    pieces.emplace_back(Trim(text.substr(begin, end - begin)));
    begin = end + 1;
  }
  return pieces;
}

std::optional<int64_t> ParseInteger(std::string_view text) { return ParseWhole<int64_t>(text); }

std::optional<double> ParseNumber(std::string_view text) { return ParseWhole<double>(text); }

std::optional<int64_t> ParseSize(std::string_view text) {
  std::string lower = ToLower(text);
  if (lower.ends_with("ib")) lower.resize(lower.size() - 2);
  if (lower.ends_with('b')) lower.pop_back();
  if (lower.empty()) return std::nullopt;
  const size_t unit = std::string_view("kmgt").find(lower.back());
  int shift = 0;
  if (unit != std::string_view::npos) {
    shift = 10 * static_cast<int>(unit + 1);
    lower.pop_back();
  }
  const double bytes = std::ldexp(ParseNumber(Trim(lower)).value_or(-1), shift);
  if (std::isnan(bytes) || bytes < 0 || bytes > 0x1p62) return std::nullopt;
  return static_cast<int64_t>(bytes);
}

}  // namespace mqgnn
