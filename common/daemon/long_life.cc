#include "common/daemon/long_life.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>

#include "common/base/log.h"
#include "common/base/memory_pool.h"

namespace mqgnn {
namespace {

constexpr int64_t kSpareDescriptors = 128;
constexpr double kSecondsBetweenTrims = 10;

}  // namespace

sigset_t SetOf(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) sigaddset(&set, number);
  return set;
}

int64_t MakeRoomFor(int64_t clients) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  const auto room = static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX));
  return std::clamp<int64_t>(room - kSpareDescriptors, 1, clients);
}

void DeclareLogFormat(Options& options, std::string& format) {
  options.Choice("--log-format", format, {"text", "json"}, "Of the lines on standard error");
}

void StartLog(const std::string& format) {
  format == "json" ? LogAsJson() : LogWithDates();
  signal(SIGPIPE, SIG_IGN);
}

void MemoryTrimmer::Tick() {
  if (since_trim_.seconds() < kSecondsBetweenTrims) return;
  ReleaseIdleMemory();
  malloc_trim(0);
  since_trim_.Restart();
}

}  // namespace mqgnn
