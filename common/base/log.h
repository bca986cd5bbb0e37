#pragma once

#include <string_view>

#include "common/base/format.h"

namespace mqgnn {

// Logs go to standard error, a whole line at a time, from any thread.
enum class LogLevel : uint8_t { kInfo, kWarning, kError };

void WriteLog(LogLevel level, std::string_view message);

// Drops messages below `least`. All ranks but the first use it, so that a job speaks once.
void SetLogLevel(LogLevel least);

// From now on, notes and warnings start with the date and time, for a program that runs for days.
void LogWithDates();

// From now on, each message is one JSON object with `time`, `level` and `message`.
void LogAsJson();

// Writes a line of another process's log as it is.
void RelayLine(std::string_view line);

// Shows a line that stays below the log and is redrawn in place. Empty text removes it.
void SetStatusLine(std::string_view text);

template <class... Args>
void LogInfo(std::format_string<const Args&...> pattern, const Args&... args) {
  WriteLog(LogLevel::kInfo, Format(pattern, args...));
}

template <class... Args>
void LogWarning(std::format_string<const Args&...> pattern, const Args&... args) {
  WriteLog(LogLevel::kWarning, Format(pattern, args...));
}

}  // namespace mqgnn
