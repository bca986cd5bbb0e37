#include "common/base/format.h"

#include <array>
#include <cmath>

namespace mqgnn {

std::string FormatArguments(std::string_view pattern, std::format_args arguments) {
  return std::vformat(pattern, arguments);
}

std::string FormatCount(int64_t count) {
  std::string text = std::to_string(count);
  const int64_t first_digit = count < 0 ? 1 : 0;
  for (int64_t at = std::ssize(text) - 3; at > first_digit; at -= 3) text.insert(at, ",");
  return text;
}

std::string FormatCount(int64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return Format("{} {}{}", FormatCount(count), noun, count == 1 ? "" : plural);
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return Format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return Format("{:.1f} {}", value, kUnits[unit]);
}

std::string FormatDuration(double seconds) {
  if (seconds < 9.95) return Format("{:.1f}s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return Format("{}s", whole);
  if (whole < 3600) return Format("{}m {:02}s", whole / 60, whole % 60);
  return Format("{}h {:02}m", whole / 3600, whole / 60 % 60);
}

}  // namespace mqgnn
