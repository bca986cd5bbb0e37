#include "trainer/parallel/table/links.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr double kPeerSpeed = 25;  // One NVLink; PCIe through the host; 25 Gbit/s.
constexpr double kHostSpeed = 8;
constexpr double kNetworkSpeed = 3;

using RouteStage = std::vector<std::vector<Row>>;

std::vector<int> HostMatesOf(const LinkTable& links, int rank) {
  std::vector<int> mates;
  for (int other = 0; other < links.size(); ++other) {
    if (links.hosts[other] == links.hosts[rank]) mates.push_back(other);
  }
  return mates;
}

// The rank of `mates` at which keys for `owner` meet. Among equals it is the one with the owner's
// place on its own host, so that all share the work.
int GatewayTo(const LinkTable& links, std::vector<int> mates, int owner) {
  if (std::ranges::count(mates, owner) > 0) return owner;
  const std::vector<int> theirs = HostMatesOf(links, owner);
  const auto place = (std::ranges::find(theirs, owner) - theirs.begin()) % std::ssize(mates);
  std::ranges::rotate(mates, mates.begin() + place);
  return *std::ranges::max_element(mates, {}, [&](int mate) { return links.speeds[mate][owner]; });
}

// `rank` itself unless a detour is faster. Among equals, the one that relays least so far.
int RelayTo(const LinkTable& links, int rank, int goal, std::vector<int64_t>& relayed) {
  int best = rank;
  double least = rank == goal ? 0 : 1 / links.speeds[rank][goal];
  for (const int mate : HostMatesOf(links, rank)) {
    if (mate == rank || mate == goal) continue;
    const double time = 1 / links.speeds[rank][mate] + 1 / links.speeds[mate][goal];
    if (time < least || (time == least && best != rank && relayed[mate] < relayed[best])) {
      least = time;
      best = mate;
    }
  }
  relayed[best] += best != rank ? 1 : 0;
  return best;
}

RouteStage ToOwners(int ranks) {
  std::vector<Row> owners(ranks);
  for (int owner = 0; owner < ranks; ++owner) owners[owner] = Row{owner};
  return {static_cast<size_t>(ranks), owners};
}

}  // namespace

LinkTable LinkTable::Parse(std::string_view text, const std::string& file, int ranks) {
  LinkTable links;
  std::istringstream lines{std::string(text)};
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::istringstream words(line.substr(0, line.find('#')));
    std::string word;
    if (!(words >> word)) continue;
    links.hosts.push_back(word);
    std::vector<double>& speeds = links.speeds.emplace_back();
    while (words >> word) {
      const bool own = speeds.size() + 1 == links.hosts.size();
      speeds.push_back(own ? 0 : ParseNumber(word).value_or(0));
      if (own || (speeds.back() > 0 && std::isfinite(speeds.back()))) continue;
      throw InputError("{}:{}: a speed is \"{:.60}\"; expected GB/s above 0, such as 12.5", file,
                       number, word);
    }
    if (std::ssize(speeds) != ranks) {
      throw InputError("{}:{}: expected a host and a speed for each of {}, and found {}", file,
                       number, FormatCount(ranks, "rank"),
                       FormatCount(std::ssize(speeds), "speed"));
    }
  }
  if (links.size() != ranks) {
    throw InputError("{} has {}, and the job has {}; give each a line", file,
                     FormatCount(links.size(), "line"), FormatCount(ranks, "rank"));
  }
  return links;
}

LinkTable LinkTable::Assume(std::vector<std::string> hosts,
                            const std::vector<std::vector<bool>>& direct) {
  LinkTable links{.hosts = std::move(hosts)};
  for (int rank = 0; rank < links.size(); ++rank) {
    std::vector<double>& speeds = links.speeds.emplace_back(links.size(), kNetworkSpeed);
    for (const int mate : HostMatesOf(links, rank))
      speeds[mate] = direct[rank][mate] ? kPeerSpeed : kHostSpeed;
  }
  return links;
}

KeyRoutes KeyRoutes::Direct(int ranks) {
  return ranks == 1 ? KeyRoutes() : KeyRoutes{{ToOwners(ranks)}};
}

KeyRoutes KeyRoutes::Relayed(const LinkTable& links) {
  const int ranks = links.size();
  RouteStage detours = ToOwners(ranks);
  RouteStage gateways = detours;
  std::vector<int64_t> relayed(ranks);
  bool gathers = false;
  bool crosses = false;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector<int> mates = HostMatesOf(links, rank);
    gathers |= mates.size() > 1;
    crosses |= std::ssize(mates) < ranks;
    for (int owner = 0; owner < ranks; ++owner) {
      const int gateway = GatewayTo(links, mates, owner);
      gateways[rank][owner] = Row{gateway};
      detours[rank][owner] = Row{RelayTo(links, rank, gateway, relayed)};
    }
  }
  KeyRoutes routes;
  if (std::ranges::max(relayed) > 0) routes.next.push_back(std::move(detours));
  if (gathers) routes.next.push_back(std::move(gateways));
  if (crosses) routes.next.push_back(ToOwners(ranks));
  return routes;
}

}  // namespace mqgnn
