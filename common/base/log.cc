#include "common/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdio>
#include <mutex>
#include <nlohmann/json.hpp>

#include "common/base/host.h"

namespace mqgnn {
namespace {

struct Console {
  Console() {
    notes.set_pattern("[%H:%M:%S] %v");
    warnings.set_pattern("%l: %v");
    errors.set_pattern("%l: %v");
  }

  void DrawStatus(std::string_view text) const {
    if (status.empty() && text.empty()) return;
    // mpirun holds a line back until it ends. The launcher takes that end off again.
    static const bool relayed = GetEnvironment("MQGNN_TERMINAL") == "relayed";
    std::fputs(Format("\r{}\x1B[K{}", text, relayed ? "\n" : "").c_str(), stderr);
  }

  std::mutex mutex;
  spdlog::logger notes{"notes", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  spdlog::logger warnings{"warnings", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  spdlog::logger errors{"errors", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  LogLevel least = LogLevel::kInfo;
  bool json = false;
  std::string status;
};

Console& GetConsole() {
  static Console console;
  return console;
}

}  // namespace

void WriteLog(LogLevel level, std::string_view message) {
  Console& console = GetConsole();
  const std::scoped_lock lock(console.mutex);
  if (level < console.least) return;
  const std::string text =
      console.json
          ? nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)
          : std::string(message);
  console.DrawStatus("");
  if (level == LogLevel::kInfo) {
    console.notes.log(spdlog::level::info, text);
  } else if (level == LogLevel::kWarning) {
    console.warnings.log(spdlog::level::warn, text);
  } else {
    console.errors.log(spdlog::level::err, text);
  }
  console.DrawStatus(console.status);
}

void LogWithDates() {
  Console& console = GetConsole();
  const std::scoped_lock lock(console.mutex);
  console.notes.set_pattern("[%Y-%m-%d %H:%M:%S] %v");
  console.warnings.set_pattern("[%Y-%m-%d %H:%M:%S] %l: %v");
}

void LogAsJson() {
  Console& console = GetConsole();
  const std::scoped_lock lock(console.mutex);
  console.json = true;
  for (spdlog::logger* logger : {&console.notes, &console.warnings, &console.errors}) {
    logger->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})",
                        spdlog::pattern_time_type::utc);
  }
}

void RelayLine(std::string_view line) {
  Console& console = GetConsole();
  const std::scoped_lock lock(console.mutex);
  console.DrawStatus("");
  const std::string text = Format("{}\n", line);
  std::fwrite(text.data(), 1, text.size(), stderr);
  console.DrawStatus(console.status);
}

void SetLogLevel(LogLevel least) {
  const std::scoped_lock lock(GetConsole().mutex);
  GetConsole().least = least;
}

void SetStatusLine(std::string_view text) {
  Console& console = GetConsole();
  const std::scoped_lock lock(console.mutex);
  console.DrawStatus(text);
  console.status = text;
}

}  // namespace mqgnn
