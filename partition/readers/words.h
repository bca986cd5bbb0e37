#pragma once

#include <cmath>
#include <string>
#include <string_view>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/tables/text_blocks.h"

namespace mqgnn {

// Takes numbers from a line, where they stand between blanks. Errors name the line.
class Words {
 public:
  Words(std::string_view text, const std::string& file, int64_t line)
      : rest_(Trim(text)), file_(file), line_(line) {}

  bool empty() const { return rest_.empty(); }
  bool is_comment() const { return rest_.starts_with('%'); }

  std::string_view Next() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t"));
    rest_ = Trim(rest_.substr(word.size()));
    return word;
  }

  int64_t Integer(int64_t least, int64_t most, std::string_view what) {
    const std::string_view word = Next();
    const std::optional<int64_t> value = ParseInteger(word);
    if (value && *value >= least && *value <= most) return *value;
    throw InputError("{}:{}: {} is \"{:.40}\"; expected a whole number from {} to {}", file_, line_,
                     what, word, least, most);
  }

  float Number(std::string_view what) {
    const std::string_view word = Next();
    const auto value = static_cast<float>(ParseNumber(word).value_or(NAN));
    if (std::isfinite(value)) return value;
    throw InputError("{}:{}: {} is \"{:.40}\"; expected a finite number", file_, line_, what, word);
  }

  void RequireEnd() const {
    if (!empty()) throw InputError("{}:{}: the line goes on with \"{:.40}\"", file_, line_, rest_);
  }

 private:
  std::string_view rest_;
  const std::string& file_;
  int64_t line_;
};

// Passes the words of each line from `first_line` on, of empty lines too, but not of comments.
template <class Visit>
void ForEachLine(const TextBlock& block, const std::string& file, int64_t first_line, Visit visit) {
  std::string_view rest = block.text;
  const char ending = rest.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (int64_t line = block.first_line; !rest.empty(); ++line) {
    const size_t end = std::min(rest.find(ending), rest.size());
    Words words(rest.substr(0, end), file, line);
    if (line >= first_line && !words.is_comment()) visit(words);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
}

// Moves to the next line that is neither empty nor a comment, or throws.
inline Words NextHeaderLine(LineReader& lines) {
  while (lines.Next()) {
    const Words words(lines.text(), lines.stream().name(), lines.line());
    if (!words.empty() && !words.is_comment()) return words;
  }
  throw InputError("{} ends before the line that gives its size", lines.stream().name());
}

}  // namespace mqgnn
