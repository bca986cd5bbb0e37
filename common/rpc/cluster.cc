#include "common/rpc/cluster.h"

#include <numeric>
#include <set>

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/rpc/remote_part.h"
#include "common/store/manifest.h"

namespace mqgnn {
namespace {

constexpr double kSecondsBeforeSaying = 1;
constexpr double kSecondsForSpareReplicas = 3;

[[noreturn]] void Blame(const Cluster::Server& server, std::string_view more = "") {
  if (server.refused) throw InputError("{}{}", server.failure, more);
  throw Error("{}{}", server.failure, more);
}

void Admit(const Reply& hello, Cluster::Server& server, Cluster& cluster) {
  if (hello.arrays.empty()) throw Error("the graph server at {} sent no manifest", server.address);
  const std::string_view manifest(reinterpret_cast<const char*>(hello.arrays[0].data()),
                                  hello.arrays[0].size());
  const GraphInfo info = DecodeManifest(manifest, "the manifest from " + server.address);
  for (const Cluster::Server& earlier : cluster.servers) {
    if (earlier.description.parts.empty() || info.fingerprint == cluster.info.fingerprint) continue;
    throw InputError("the servers hold different datasets: {} has {} ({}), but {} has {} ({})",
                     earlier.address, earlier.description.folder, cluster.info.fingerprint,
                     server.address, hello.header.server.folder, info.fingerprint);
  }
  cluster.info = info;
  server.description = hello.header.server;
  server.failure.clear();
}

}  // namespace

Replicas Cluster::ReplicasOf(int part) const {
  Replicas replicas{.name = NameParts({part})};
  for (int i = 0; i < std::ssize(servers); ++i) {
    if (servers[i].Holds(part)) replicas.servers.push_back(i);
  }
  return replicas;
}

std::vector<int> Cluster::MissingParts(std::vector<int> parts) const {
  if (parts.empty()) {
    parts.resize(info.parts.size());
    std::iota(parts.begin(), parts.end(), 0);
  }
  std::erase_if(parts, [this](int part) { return !ReplicasOf(part).servers.empty(); });
  return parts;
}

void Cluster::Require(const std::vector<int>& parts) const {
  const std::vector<int> missing = MissingParts(parts);
  if (missing.empty()) return;
  std::vector<std::string> addresses;
  for (const Server& server : servers) {
    if (!server.failure.empty()) Blame(server, Format(". No other holds {}", NameParts(missing)));
    addresses.push_back(server.address);
  }
  throw InputError("no server among {} holds {}; add its address, or start one",
                   Join(addresses, ","), NameParts(missing));
}

std::vector<std::shared_ptr<Part>> Cluster::Holders() const {
  Require();
  std::map<std::vector<int>, std::vector<int>> groups;
  for (int part = 0; part < info.num_parts(); ++part) {
    groups[ReplicasOf(part).servers].push_back(part);
  }
  std::vector<std::shared_ptr<Part>> holders(info.parts.size());
  for (const auto& [replicas, parts] : groups) {
    const auto holder =
        std::make_shared<RemotePart>(info, channel, Replicas{replicas, NameParts(parts)});
    for (const int part : parts) holders[part] = holder;
  }
  return holders;
}

std::string NameParts(const std::vector<int>& parts) {
  return Format("part{} {}", parts.size() == 1 ? "" : "s", Join(parts, ","));
}

Cluster ConnectCluster(const std::string& addresses, const ClientOptions& options,
                       const Wanted& wanted) {
  const std::vector<std::string> listed = SplitText(addresses, ',');
  const std::set distinct(listed.begin(), listed.end());
  if (distinct.empty()) throw InputError("no server's address is given");
  Cluster cluster{
      .channel = std::make_shared<Channel>(std::vector(distinct.begin(), distinct.end()), options)};
  std::map<int, std::future<Reply>> greetings;
  for (int i = 0; const std::string& address : distinct) {
    cluster.servers.push_back(
        {.address = address, .failure = Format("the graph server at {} did not answer", address)});
    const auto one = std::make_shared<Replicas>(Replicas{{i}, "the graph server"});
    greetings[i++] = cluster.channel->Call(one, {.call = Call::kHello}, {});
  }
  const Stopwatch waited;
  Stopwatch since_covered;
  for (bool said = false;
       !greetings.empty() && since_covered.seconds() < kSecondsForSpareReplicas;) {
    greetings.begin()->second.wait_for(Seconds(0.05));
    std::erase_if(greetings, [&](auto& entry) {
      auto& [i, greeting] = entry;
      if (greeting.wait_for(Seconds(0)) != std::future_status::ready) return false;
      std::optional<Reply> hello;
      try {
        Admit(hello.emplace(greeting.get()), cluster.servers[i], cluster);
      } catch (const InputError& error) {
        if (hello && !wanted.every_server) throw;
        cluster.servers[i].failure = error.what();
        cluster.servers[i].refused = true;
      } catch (const Error& error) {
        cluster.servers[i].failure = error.what();
      }
      return true;
    });
    if (cluster.info.parts.empty()) {
      const auto refusing = std::ranges::find(cluster.servers, true, &Cluster::Server::refused);
      if (greetings.empty())
        Blame(refusing == cluster.servers.end() ? cluster.servers[0] : *refusing);
      since_covered.Restart();
    } else if (wanted.every_server || !cluster.MissingParts(wanted.parts).empty()) {
      since_covered.Restart();
    }
    if (waited.seconds() < kSecondsBeforeSaying || std::exchange(said, true)) continue;
    for (const auto& [i, greeting] : greetings) {
      LogInfo("waiting up to {:g} s for the graph server at {}", options.timeout.count(),
              cluster.servers[i].address);
    }
  }
  return cluster;
}

}  // namespace mqgnn
