#include "common/daemon/long_life.h"

#include <malloc.h>

#include <algorithm>

#include "common/base/host.h"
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
  return std::clamp<int64_t>(RaiseFileLimit() - kSpareDescriptors, 1, clients);
}

void DeclareLogFormat(Options& options, std::string& format) {
  options.Choice("--log-format", format, {"text", "json"}, "The form of the log on standard error");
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
