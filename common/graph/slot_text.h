#pragma once

#include <ranges>
#include <string>
#include <string_view>

// A node's discrete attributes, such as its age group or its city. The column holds them as PGLBox
// writes them: fields of the form slot:value,value, with tabs between.
namespace mqgnn {

inline constexpr std::string_view kSlotColumn = "slots";

// Characters that the text cannot hold become blanks.
inline void AppendSlotValue(std::string_view slot, std::string_view value, std::string& text) {
  if (value.empty()) return;
  if (!text.empty()) text += '\t';
  for (const char c : slot) text += c == '\t' || c == ':' ? ' ' : c;
  text += ':';
  for (const char c : value) text += c == '\t' || c == ',' ? ' ' : c;
}

// Calls `visit(slot, value)` for each value that is not empty.
template <class Visit>
void ForEachSlotValue(std::string_view text, Visit visit) {
  for (const auto piece : std::views::split(text, '\t')) {
    const std::string_view field(piece.begin(), piece.end());
    const size_t colon = field.find(':');
    if (colon == std::string_view::npos) continue;
    for (const auto value : std::views::split(field.substr(colon + 1), ',')) {
      if (!value.empty())
        visit(field.substr(0, colon), std::string_view(value.begin(), value.end()));
    }
  }
}

}  // namespace mqgnn
