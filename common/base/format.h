#pragma once

#include <cstdint>
#include <format>
#include <string>
#include <string_view>

namespace mqgnn {

// Out of line, so that the formatting machinery is compiled once and not in every file.
std::string FormatArguments(std::string_view pattern, std::format_args arguments);

template <class... Args>
std::string Format(std::format_string<const Args&...> pattern, const Args&... args) {
  return FormatArguments(pattern.get(), std::make_format_args(args...));
}

template <class Range>
std::string Join(const Range& items, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += Format("{}{}", before, item);
    before = separator;
  }
  return text;
}

std::string FormatCount(int64_t count);                         // 1,234,567
std::string FormatCount(int64_t count, std::string_view noun);  // 1 node, 2,000 nodes
std::string FormatBytes(int64_t bytes);                         // 1.5 GiB
std::string FormatDuration(double seconds);                     // 3m 07s

}  // namespace mqgnn
