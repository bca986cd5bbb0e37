#include "common/base/cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "common/base/text.h"

namespace mqgnn {
namespace {

namespace fs = std::filesystem;

std::vector<std::vector<std::string>> ReadTable(const fs::path& file, char separator) {
  std::vector<std::vector<std::string>> rows;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) rows.push_back(SplitText(line, separator));
  return rows;
}

// Nothing for "max" and -1, which mean no limit.
std::optional<int64_t> ReadNumber(const fs::path& file, size_t column = 0) {
  const auto rows = ReadTable(file, ' ');
  if (rows.empty() || rows[0].size() <= column) return std::nullopt;
  const std::optional<int64_t> number = ParseInteger(rows[0][column]);
  return number >= 0 ? number : std::nullopt;
}

bool Lists(const std::string& list, const std::string& name) {
  return std::ranges::count(SplitText(list, ','), name) > 0;
}

// This process's group under `controller`, which is empty for version 2.
std::optional<fs::path> GroupOf(const fs::path& root, const std::string& controller) {
  for (const auto& row : ReadTable(root / "proc/self/cgroup", ':')) {
    if (row.size() < 3 || !(controller.empty() ? row[1].empty() : Lists(row[1], controller))) {
      continue;
    }
    std::string name = row[2];
    for (size_t i = 3; i < row.size(); ++i) name += ":" + row[i];
    return name;
  }
  return std::nullopt;
}

void KeepLeast(std::optional<int64_t>& least, int64_t value) {
  least = std::min(least.value_or(value), value);
}

}  // namespace

ControlGroups::ControlGroups(const fs::path& root) {
  // A row: ID PARENT DEVICE GROUP-MOUNTED MOUNT-POINT ... - TYPE SOURCE OPTIONS
  for (const auto& mount : ReadTable(root / "proc/self/mountinfo", ' ')) {
    if (mount.size() < 10) continue;
    const std::string& type = mount[mount.size() - 3];
    std::optional<fs::path> group;
    if (type == "cgroup2") group = GroupOf(root, "");
    for (const char* controller : {"cpu", "memory"}) {
      if (type == "cgroup" && Lists(mount.back(), controller)) group = GroupOf(root, controller);
    }
    if (!group) continue;
    const fs::path below = group->lexically_relative(mount[3]);
    if (below.empty() || *below.begin() == "..") continue;
    folders_.push_back(root / fs::path(mount[4]).relative_path());
    for (const fs::path& name : below) {
      if (name != ".") folders_.push_back(folders_.back() / name);
    }
  }
}

std::optional<int64_t> ControlGroups::Cores() const {
  std::optional<int64_t> cores;
  const auto add = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota > 0 && period > 0) KeepLeast(cores, (*quota + *period - 1) / *period);
  };
  for (const fs::path& folder : folders_) {
    add(ReadNumber(folder / "cpu.max"), ReadNumber(folder / "cpu.max", 1));
    add(ReadNumber(folder / "cpu.cfs_quota_us"), ReadNumber(folder / "cpu.cfs_period_us"));
  }
  return cores;
}

std::optional<int64_t> ControlGroups::FreeMemory() const {
  constexpr int64_t kUnlimited = int64_t{1} << 60;  // Version 1 writes a number beyond this.
  std::optional<int64_t> free;
  const auto add = [&](const fs::path& limit_file, const char* usage, const std::string& prefix) {
    const int64_t limit = ReadNumber(limit_file).value_or(kUnlimited);
    if (limit >= kUnlimited) return;
    int64_t used = ReadNumber(limit_file.parent_path() / usage).value_or(0);
    for (const auto& row : ReadTable(limit_file.parent_path() / "memory.stat", ' ')) {
      if (row.size() == 2 &&
          (row[0] == prefix + "active_file" || row[0] == prefix + "inactive_file")) {
        used -= ParseInteger(row[1]).value_or(0);
      }
    }
    KeepLeast(free, std::clamp<int64_t>(limit - used, 0, limit));
  };
  for (const fs::path& folder : folders_) {
    add(folder / "memory.max", "memory.current", "");
    add(folder / "memory.high", "memory.current", "");
    add(folder / "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }
  return free;
}

}  // namespace mqgnn
