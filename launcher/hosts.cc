#include "launcher/hosts.h"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/ids.h"
#include "common/base/input_stream.h"
#include "common/base/network.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr int64_t kMostSlots = 1024;

int64_t ParseSlots(const std::string& text, const std::string& where) {
  const int64_t slots = ParseInteger(text).value_or(0);
  if (slots >= 1 && slots <= kMostSlots) return slots;
  throw InputError("{}: \"{}\" is not a number of slots from 1 to {}", where, text, kMostSlots);
}

Host ParseHost(const std::string& word, const std::string& where) {
  const size_t colon = word.find(':');
  Host host{word.substr(0, colon)};
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  };
  // A leading dash would be an option to ssh.
  if (host.name.empty() || host.name[0] == '-' || !std::ranges::all_of(host.name, is_allowed)) {
    throw InputError("{}: \"{}\" is not a host name or an IPv4 address", where, host.name);
  }
  if (colon != std::string::npos) host.slots = ParseSlots(word.substr(colon + 1), where);
  return host;
}

void Add(const Host& host, std::vector<Host>& hosts) {
  const auto earlier = std::ranges::find(hosts, host.name, &Host::name);
  if (earlier == hosts.end()) {
    hosts.push_back(host);
  } else {
    earlier->slots += host.slots;
  }
}

}  // namespace

bool Host::IsLocal() const {
  const std::string own = HostName();
  if (name == "localhost" || name == own || name == own.substr(0, own.find('.'))) return true;
  const std::vector<NetworkInterface> interfaces = ListInterfaces();
  return std::ranges::any_of(Resolve(name), [&](const std::string& address) {
    return std::ranges::count(interfaces, address, &NetworkInterface::address) > 0;
  });
}

std::vector<Host> ParseHosts(const std::string& list) {
  std::vector<Host> hosts;
  for (const std::string& word : SplitText(list, ',')) Add(ParseHost(word, "--hosts"), hosts);
  if (hosts.empty()) throw InputError("--hosts names no host");
  return hosts;
}

std::vector<Host> ReadHostfile(const Path& file) {
  std::vector<Host> hosts;
  for (const auto& [number, line] : ReadListFile(file)) {
    const std::string where = Format("{}:{}", file.string(), number);
    std::istringstream words(line);
    std::string word;
    words >> word;
    Host host = ParseHost(word, where);
    while (words >> word) {
      if (word.starts_with("slots=")) {
        host.slots = ParseSlots(word.substr(6), where);
      } else if (!word.starts_with("max_slots=") && !word.starts_with("max-slots=")) {
        throw InputError("{}: \"{}\" is unexpected; a line is a host, and perhaps slots=N", where,
                         word);
      }
    }
    Add(host, hosts);
  }
  if (hosts.empty()) throw InputError("{} names no host", file.string());
  return hosts;
}

std::vector<Host> SlurmHosts(const std::string& names, const std::string& tasks) {
  std::vector<int64_t> slots;
  for (const std::string& entry : SplitText(tasks, ',')) {
    const size_t open = std::min(entry.find("(x"), entry.size());
    const auto times =
        open == entry.size() ? 1 : ParseInteger(entry.substr(open + 2, entry.size() - open - 3));
    slots.insert(slots.end(), std::clamp<int64_t>(times.value_or(0), 0, 1 << 20),
                 ParseSlots(entry.substr(0, open), "SLURM_TASKS_PER_NODE"));
  }
  const std::vector<std::string> listed = SplitText(Trim(names), '\n');
  if (listed.empty() || (!slots.empty() && slots.size() != listed.size())) {
    throw InputError("Slurm names {}, and tasks for {}; pass --hosts",
                     FormatCount(std::ssize(listed), "host"), slots.size());
  }
  std::vector<Host> hosts;
  for (size_t i = 0; i < listed.size(); ++i) {
    Add({ParseHost(listed[i], "Slurm's list of hosts").name, slots.empty() ? 1 : slots[i]}, hosts);
  }
  return hosts;
}

std::vector<int64_t> PlaceRanks(const std::vector<Host>& hosts, int64_t ranks) {
  std::vector<int64_t> placed(hosts.size());
  for (int64_t rank = 0; rank < ranks; ++rank) {
    size_t emptiest = 0;
    for (size_t i = 1; i < hosts.size(); ++i) {
      if (placed[i] * hosts[emptiest].slots < placed[emptiest] * hosts[i].slots) emptiest = i;
    }
    ++placed[emptiest];
  }
  return placed;
}

std::vector<std::vector<int>> AssignParts(const std::vector<std::vector<int>>& available,
                                          int parts) {
  const int64_t servers = std::ssize(available);
  std::vector<std::vector<int>> assigned(servers);
  if (std::ranges::all_of(available, [=](const auto& held) { return std::ssize(held) == parts; })) {
    // METIS numbers neighbouring parts together.
    for (int64_t server = 0; server < servers; ++server) {
      const Range share = EvenShare(parts, servers, server);
      assigned[server].resize(share.size());
      std::iota(assigned[server].begin(), assigned[server].end(), static_cast<int>(share.begin));
    }
    return assigned;
  }
  std::vector<std::vector<int>> candidates(parts);
  for (int server = 0; server < servers; ++server) {
    for (const int part : available[server]) candidates[part].push_back(server);
  }
  std::vector<int> order(parts);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int part) { return candidates[part].size(); });
  for (const int part : order) {
    const auto load = [&](int server) { return assigned[server].size(); };
    assigned[std::ranges::min(candidates[part], {}, load)].push_back(part);
  }
  for (std::vector<int>& held : assigned) std::ranges::sort(held);
  return assigned;
}

}  // namespace mqgnn
