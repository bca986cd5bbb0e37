#include "common/base/host.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "common/base/cgroup.h"

namespace mqgnn {
namespace {

// The bytes on a line such as "MemAvailable:  1234 kB", or 0 if there is none.
int64_t ReadMemoryFigure(const char* file, const std::string& key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key)) return std::stoll(line.substr(key.size())) * 1024;
  }
  return 0;
}

const ControlGroups& OwnGroups() {
  static const ControlGroups groups;
  return groups;
}

}  // namespace

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<int> AllowedCpus(int process) {
  cpu_set_t set;
  if (sched_getaffinity(process, sizeof(set), &set) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

std::optional<int64_t> CoreQuota() { return OwnGroups().Cores(); }

int64_t UsableCores() {
  return std::min<int64_t>(std::ssize(AllowedCpus()), CoreQuota().value_or(INT64_MAX));
}

int64_t AvailableMemory() {
  int64_t available = ReadMemoryFigure("/proc/meminfo", "MemAvailable:");
  if (available <= 0) available = sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(available, OwnGroups().FreeMemory().value_or(available));
}

// Not getrusage, whose figure starts at that of the process that forked this one.
int64_t PeakResidentMemory() { return ReadMemoryFigure("/proc/self/status", "VmHWM:"); }

int64_t PrivateMemory() { return ReadMemoryFigure("/proc/self/status", "RssAnon:"); }

double ProcessSeconds() {
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));  // Its name may have spaces.
  std::string skipped;
  for (int field = 3; field < 22; ++field) fields >> skipped;
  double ticks = 0;
  timespec now{};
  if (!(fields >> ticks) || clock_gettime(CLOCK_BOOTTIME, &now) != 0) return 0;
  return std::max(0.0, static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec) -
                           ticks / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

int64_t RaiseFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX));
}

std::optional<std::string> GetEnvironment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
}

void DefaultEnvironment(const char* name, const char* value) { setenv(name, value, 0); }

}  // namespace mqgnn
