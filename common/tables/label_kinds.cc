#include "common/tables/label_kinds.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/text_decoder.h"

namespace mqgnn {
namespace {

constexpr int64_t kFewClasses = 20;  // Up to so many whole numbers are classes, if rows share them.

void RefuseWordForNone(const std::string& origin, const LabelCounts& counts,
                       std::string_view kind) {
  static const std::set<std::string> marks = {"?",       "-",         "missing",   "unk",
                                              "unknown", "unlabeled", "unlabelled"};
  for (const auto& [text, rows] : counts) {
    if (marks.contains(ToLower(text))) RefuseLabelMark(origin, text, kind);
  }
}

}  // namespace

void RefuseLabelMark(const std::string& origin, std::string_view mark, std::string_view kind) {
  throw InputError(
      "{0}: the label {1:.60} may mark rows without one; pass --no-label={1:.60} if it does, and "
      "else --label-kind {2}",
      origin, mark, kind);
}

void RequireOneSpelling(const std::string& origin, const LabelCounts& counts, bool of_words) {
  std::map<std::string, std::string_view> spellings;
  for (const auto& [text, rows] : counts) {
    const std::optional<double> number = ParseNumber(text);
    if (!number && !of_words) continue;
    const auto [other, fresh] = spellings.emplace(
        number ? Format("{}", *number + 0.0) : Normalized(text, UnicodeForm::kFolded), text);
    if (fresh) continue;
    throw InputError(
        "{}: the label {} is also written {}; write each class one way, or pass --label-kind class",
        origin, other->second, text);
  }
}

void RequirePlainClasses(const std::string& origin, const LabelCounts& counts) {
  RefuseWordForNone(origin, counts, "class");
  std::vector<std::string_view> words;
  std::vector<std::string_view> negatives;
  std::vector<double> numbers;
  int64_t labelled = 0;
  for (const auto& [text, rows] : counts) {
    const std::optional<double> number = ParseNumber(text);
    number ? numbers.push_back(*number) : words.push_back(text);
    if (number.value_or(0) < 0) negatives.push_back(text);
    labelled += rows;
  }
  if (negatives.size() == 1 && counts.size() > 2) RefuseLabelMark(origin, negatives[0], "class");
  if (!words.empty() &&
      (words.size() == 1 ? numbers.size() > 1 : numbers.size() > kFewClasses * words.size()))
    RefuseLabelMark(origin, words[0], "class");
  if (!words.empty() || numbers.empty()) return;
  const auto [least, most] = std::ranges::minmax(numbers);
  const auto distinct = std::ssize(numbers);
  const bool numbered = (least == 0 || least == 1) && most < 1.25 * static_cast<double>(distinct);
  const bool shared = 2 * distinct <= labelled;
  if (numbered ? shared || distinct <= kFewClasses
               : distinct <= (shared ? kFewClasses : kFewClasses / 3))
    return;
  throw InputError(
      "{}: the labels are {} different whole numbers from {:.0f} to {:.0f}; pass --label-kind "
      "number "
      "if they are a quantity, and else --label-kind class",
      origin, FormatCount(distinct), least, most);
}

void RequirePlainLists(const std::string& origin, const LabelCounts& counts) {
  RefuseWordForNone(origin, counts, "several");
  for (const auto& [text, rows] : counts) {
    const double number = ParseNumber(text).value_or(0);
    if (number == std::floor(number)) continue;
    throw InputError(
        "{}: the labels are lists of numbers such as {}, and a model predicts one number; give "
        "each "
        "a column, and name one with --label-column, or pass --label-kind several if they are "
        "classes",
        origin, text);
  }
}

}  // namespace mqgnn
