#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mqgnn {

std::string_view Trim(std::string_view text);
std::string ToLower(std::string_view text);

// The trimmed pieces between separators. Empty text has no pieces.
std::vector<std::string> SplitText(std::string_view text, char separator);

// These read the whole text or nothing, in any locale.
std::optional<int64_t> ParseInteger(std::string_view text);
std::optional<double> ParseNumber(std::string_view text);
std::optional<int64_t> ParseSize(std::string_view text);  // 4096, 512M, 1.5G

}  // namespace mqgnn
