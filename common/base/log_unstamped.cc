// The log of a core-only build, which has no spdlog.

#include <atomic>
#include <cstdio>

#include "common/base/log.h"

namespace mqgnn {
namespace {

std::atomic<LogLevel> least_level = LogLevel::kInfo;

}  // namespace

void WriteLog(LogLevel level, std::string_view message) {
  if (level < least_level) return;
  const char* label = level == LogLevel::kError     ? "error: "
                      : level == LogLevel::kWarning ? "warning: "
                                                    : "";
  std::fputs(Format("{}{}\n", label, message).c_str(), stderr);
}

void SetLogLevel(LogLevel least) { least_level = least; }
void SetStatusLine(std::string_view /*text*/) {}

}  // namespace mqgnn
