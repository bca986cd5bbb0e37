#include "common/rpc/cluster.h"

#include <set>

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/rpc/remote_part.h"
#include "common/store/manifest.h"

namespace mqgnn {

const Cluster::Server* Cluster::ServerOf(int part) const {
  for (const Server& server : servers) {
    if (std::ranges::count(server.description.parts, part) > 0) return &server;
  }
  return nullptr;
}

std::vector<int> Cluster::MissingParts() const {
  std::vector<int> missing;
  for (int part = 0; part < info.num_parts(); ++part) {
    if (ServerOf(part) == nullptr) missing.push_back(part);
  }
  return missing;
}

std::string NameParts(const std::vector<int>& parts) {
  return Format("part{} {}", parts.size() == 1 ? "" : "s", Join(parts, ","));
}

Cluster ConnectCluster(const std::string& addresses, Seconds timeout) {
  const std::vector<std::string> listed = SplitText(addresses, ',');
  std::vector<std::unique_ptr<Channel>> channels;
  std::vector<std::future<Reply>> greetings;
  for (const std::string& address : std::set(listed.begin(), listed.end())) {
    channels.push_back(std::make_unique<Channel>(address, timeout));
    greetings.push_back(channels.back()->Call({.call = Call::kHello}, {}));
  }

  Cluster cluster;
  for (size_t i = 0; i < channels.size(); ++i) {
    const std::string address = channels[i]->address();
    if (greetings[i].wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
      LogInfo("waiting up to {:g} s for the graph server at {}", timeout.count(), address);
    }
    const Reply hello = greetings[i].get();
    if (hello.arrays.empty()) throw Error("the graph server at {} sent no manifest", address);
    const std::string_view manifest(reinterpret_cast<const char*>(hello.arrays[0].data()),
                                    hello.arrays[0].size());
    const GraphInfo info = DecodeManifest(manifest, "the manifest from " + address);
    if (i == 0) cluster.info = info;
    if (info.fingerprint != cluster.info.fingerprint) {
      const Cluster::Server& first = cluster.servers[0];
      throw InputError("the servers hold different datasets: {} has {} ({}), but {} has {} ({})",
                       first.address, first.description.folder, cluster.info.fingerprint, address,
                       hello.header.server.folder, info.fingerprint);
    }
    channels[i]->set_name(Format("{} at {}", NameParts(hello.header.server.parts), address));
    cluster.servers.push_back({.address = address,
                               .description = hello.header.server,
                               .part = std::make_shared<RemotePart>(info, std::move(channels[i]))});
  }
  return cluster;
}

}  // namespace mqgnn
