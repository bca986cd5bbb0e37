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

// Greets servers, and again where one has described another version than that which all have.
class Greetings {
 public:
  Greetings(Cluster& cluster, const Wanted& wanted)
      : cluster_(cluster), wanted_(wanted), described_(cluster.servers.size()) {
    if (!wanted.fingerprint.empty()) common_ = {wanted.fingerprint};
    for (int i = 0; i < std::ssize(cluster.servers); ++i) Greet(i);
  }

  const std::map<int, std::future<Reply>>& open() const { return open_; }

  // Waits a little, and takes the answers that are there.
  void Take() {
    open_.begin()->second.wait_for(Seconds(0.05));
    for (int i = 0; i < std::ssize(cluster_.servers); ++i) {
      const auto greeting = open_.find(i);
      if (greeting == open_.end() ||
          greeting->second.wait_for(Seconds(0)) != std::future_status::ready)
        continue;
      std::optional<Reply> hello;
      try {
        Admit(i, hello.emplace(open_.extract(greeting).mapped().get()));
      } catch (const InputError& error) {
        if (hello && !wanted_.every_server) throw;
        cluster_.servers[i].failure = error.what();
        cluster_.servers[i].refused = true;
      } catch (const Error& error) {
        cluster_.servers[i].failure = error.what();
      }
    }
  }

 private:
  void Greet(int i) {
    Cluster::Server& server = cluster_.servers[i];
    server = {.address = server.address,
              .failure = Format("the graph server at {} did not answer", server.address)};
    described_[i].clear();
    const auto one = std::make_shared<Replicas>(Replicas{{i}, "the graph server"});
    open_[i] = cluster_.channel->Call(
        one, {.fingerprint = common_.empty() ? "" : common_.back(), .call = Call::kHello}, {});
  }

  void Admit(int i, const Reply& hello) {
    const std::string address = cluster_.servers[i].address;
    if (hello.arrays.empty()) throw Error("the graph server at {} sent no manifest", address);
    const std::string_view manifest(reinterpret_cast<const char*>(hello.arrays[0].data()),
                                    hello.arrays[0].size());
    const GraphInfo info = DecodeManifest(manifest, "the manifest from " + address);
    Cluster::Server server{address, hello.header.server};
    std::vector<HeldDataset>& held = server.description.load.datasets;
    if (held.empty()) held = {{info.fingerprint}};
    const std::string has =
        Format("{} has {} ({})", address, server.description.folder, info.fingerprint);
    if (common_.empty()) {
      for (const HeldDataset& each : held) common_.push_back(each.fingerprint);
      first_ = has;
    }
    const auto is_held = [&](const std::string& fingerprint) { return server.Has(fingerprint); };
    if (std::ranges::none_of(common_, is_held))
      throw InputError("the servers hold different datasets: {}, but {}", first_, has);
    std::erase_if(common_, std::not_fn(is_held));
    if (info.fingerprint == common_.back()) cluster_.info = info;
    cluster_.servers[i] = server;
    described_[i] = info.fingerprint;
    for (int other = 0; other < std::ssize(described_); ++other) {
      if (!described_[other].empty() && described_[other] != common_.back()) Greet(other);
    }
  }

  Cluster& cluster_;
  const Wanted& wanted_;
  std::map<int, std::future<Reply>> open_;
  std::vector<std::string> described_;  // By server: the version that it answered with.
  std::vector<std::string> common_;     // The versions that all so far have, oldest first.
  std::string first_ = "rank 0 has another";
};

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
  for (const std::string& address : distinct) cluster.servers.push_back({.address = address});
  Greetings greetings(cluster, wanted);
  const Stopwatch waited;
  Stopwatch since_covered;
  for (bool said = false;
       !greetings.open().empty() && since_covered.seconds() < kSecondsForSpareReplicas;) {
    greetings.Take();
    if (cluster.info.parts.empty()) {
      const auto refusing = std::ranges::find(cluster.servers, true, &Cluster::Server::refused);
      if (greetings.open().empty())
        Blame(refusing == cluster.servers.end() ? cluster.servers[0] : *refusing);
      since_covered.Restart();
    } else if (wanted.every_server || !cluster.MissingParts(wanted.parts).empty()) {
      since_covered.Restart();
    }
    if (waited.seconds() < kSecondsBeforeSaying || std::exchange(said, true)) continue;
    for (const auto& [i, greeting] : greetings.open()) {
      LogInfo("waiting up to {:g} s for the graph server at {}", options.timeout.count(),
              cluster.servers[i].address);
    }
  }
  // Some servers alone say nothing of what the others have.
  if (!wanted.every_server && cluster.MissingParts().empty())
    cluster.channel->Claim(cluster.info.fingerprint);
  return cluster;
}

}  // namespace mqgnn
