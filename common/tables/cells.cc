#include "common/tables/cells.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "common/base/csv.h"
#include "common/base/text.h"

namespace mqgnn {

namespace {

constexpr double kLeastShortened = 1e11;  // From here on, spreadsheets keep only six digits.

// A whole number that is written with zeros after a point, or with an exponent.
std::optional<double> WholeFloatIn(std::string_view cell) {
  const size_t point = cell.find('.');
  const bool zeros = point != std::string_view::npos && point + 1 < cell.size() &&
                     cell.find_first_not_of('0', point + 1) == std::string_view::npos;
  const bool exponent =
      cell.find("e+") != std::string_view::npos || cell.find("E+") != std::string_view::npos;
  const std::optional<double> number = zeros || exponent ? ParseNumber(cell) : std::nullopt;
  return number && *number == std::floor(*number) ? number : std::nullopt;
}

bool HasLostDigits(std::string_view cell, double number) {
  const auto digits = std::ranges::count_if(cell.substr(0, cell.find_first_of("eE")),
                                            [](char c) { return c >= '0' && c <= '9'; });
  return std::abs(number) >= std::min(0x1p53, std::max(kLeastShortened, std::pow(10.0, digits)));
}

bool ParseSparseVector(std::string_view cell, std::vector<float>& out) {
  const size_t first = cell.find('[');
  const size_t second = cell.rfind('[');
  std::vector<float> indices;
  std::vector<float> values;
  const int64_t size = ParseInteger(cell.substr(1, cell.find(',') - 1)).value_or(0);
  if (size < 1 || size > 16 * kMostColumns || first == second ||
      !ParseList(cell.substr(first, cell.find(']') + 1 - first), indices) ||
      !ParseList(cell.substr(second, cell.size() - 1 - second), values) ||
      indices.size() != values.size()) {
    return false;
  }
  out.resize(out.size() + size);
  for (size_t i = 0; i < indices.size(); ++i) {
    if (std::isnan(indices[i]) || indices[i] < 0 || indices[i] >= static_cast<float>(size))
      return false;
    out[out.size() - size + static_cast<size_t>(indices[i])] = values[i];
  }
  return true;
}

}  // namespace

bool IsMissing(std::string_view cell) {
  if (cell.size() > 4) return false;
  const std::string word = ToLower(cell);
  return word.empty() || word == "na" || word == "n/a" || word == "#n/a" || word == "null" ||
         word == "none" || word == "nan" || word == "<na>" || word == "\\n";
}

std::optional<double> ParseCell(std::string_view cell, bool decimal_comma) {
  if (cell.size() == 1 && cell[0] >= '0' && cell[0] <= '9') return cell[0] - '0';
  if (decimal_comma && cell.find_first_of(".,") != std::string_view::npos) {
    if (cell.find('.') != std::string_view::npos) return std::nullopt;
    std::string with_point(cell);
    std::ranges::replace(with_point, ',', '.');
    return ParseNumber(with_point);
  }
  if (const auto number = ParseNumber(cell)) return number;
  const std::string word = ToLower(cell.substr(0, 6));
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  return std::nullopt;
}

bool IsNearNumber(std::string_view cell) {
  if (cell.size() > 64) return false;
  std::string rest(cell);
  for (const std::string_view mark : {",", ".", " ", "'", "%", "$", "(", ")", "\u00A0", "\u202F",
                                      "\u2019", "\u2212", "\u20AC", "\u00A3"}) {
    for (size_t at = 0; (at = rest.find(mark)) != std::string::npos;) rest.erase(at, mark.size());
  }
  return ParseNumber(rest).has_value();
}

bool MayGroupThousands(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const size_t at = cell.find(mark);
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0' &&
         cell.find_first_not_of("0123456789", at + 1) == std::string_view::npos;
}

bool IsBracketed(std::string_view cell) {
  return (cell.starts_with('[') && cell.ends_with(']')) ||
         (cell.starts_with('{') && cell.ends_with('}'));
}

std::vector<std::string_view> SplitList(std::string_view cell, std::string_view separators) {
  const bool bracketed = IsBracketed(cell);
  if (bracketed) cell = cell.substr(1, cell.size() - 2);
  std::vector<std::string_view> items;
  while (!cell.empty()) {
    const size_t end = std::min(cell.find_first_of(separators), cell.size());
    std::string_view item = Trim(cell.substr(0, end));
    const bool quoted =
        item.size() > 1 && item[0] == item.back() && (item[0] == '"' || item[0] == '\'');
    if (bracketed && quoted) item = item.substr(1, item.size() - 2);
    if (!item.empty()) items.push_back(item);
    cell.remove_prefix(std::min(end + 1, cell.size()));
  }
  return items;
}

std::optional<std::string> WholeNumberIn(std::string_view cell) {
  const std::optional<double> number = WholeFloatIn(cell);
  if (!number || HasLostDigits(cell, *number)) return std::nullopt;
  return std::to_string(static_cast<int64_t>(*number));
}

std::optional<Split> SplitNamed(std::string_view word) {
  const std::string lower = ToLower(word.substr(0, 12));
  if (lower == "train" || lower == "training") return Split::kTrain;
  if (lower == "valid" || lower == "val" || lower == "validation") return Split::kValid;
  return lower == "test" || lower == "testing" ? std::optional(Split::kTest) : std::nullopt;
}

std::string_view DamageOf(std::string_view id) {
  if (id.empty()) return "is empty";
  if (IsMissing(id)) return "is a mark for a missing value";
  if (id.find('\n') != std::string_view::npos &&
      id.find_first_of(",;|\t ") != std::string_view::npos)
    return "goes on over lines and fields, as after a stray quote";
  const std::optional<double> number = WholeFloatIn(id);
  return number && HasLostDigits(id, *number) ? "has been rounded, which makes different ids equal"
                                              : "";
}

bool IsSparseVector(std::string_view cell) { return cell.starts_with('(') && cell.ends_with("])"); }

bool ParseList(std::string_view cell, std::vector<float>& out) {
  if (IsSparseVector(cell)) return ParseSparseVector(cell, out);
  for (const std::string_view item : SplitList(cell, ",;| \t\n")) {
    const std::optional<double> number = ParseCell(item, false);
    if (!number) return false;
    out.push_back(static_cast<float>(*number));
  }
  return true;
}

}  // namespace mqgnn
