#include "common/base/host.h"
#include "common/base/log.h"
#include "common/graph/mapped_part.h"
#include "common/rpc/address.h"
#include "common/rpc/cluster.h"
#include "common/store/dataset.h"
#include "trainer/job/job.h"

namespace mqgnn {
namespace {

// A collective. `nearby` has a '1' for each part on this rank's host.
std::vector<int> AgreeOnHomes(Communicator& comm, const GraphInfo& info,
                              const std::string& nearby) {
  const std::vector<std::string> fingerprints = GatherStrings(comm, info.fingerprint);
  for (int rank = 1; rank < comm.size(); ++rank) {
    if (fingerprints[rank] != fingerprints[0]) {
      throw InputError("ranks 0 and {} have different datasets ({} and {})", rank, fingerprints[0],
                       fingerprints[rank]);
    }
  }
  std::vector<std::vector<bool>> all_nearby;
  for (const std::string& marks : GatherStrings(comm, nearby)) {
    std::vector<bool>& row = all_nearby.emplace_back();
    for (const char mark : marks) row.push_back(mark == '1');
  }
  std::vector<int64_t> loads;
  loads.reserve(info.parts.size());
  for (const PartInfo& part : info.parts) loads.push_back(part.items[Index(Split::kTrain)]);
  return AssignHomes(loads, all_nearby);
}

Job OpenFolder(Communicator& comm, const Resources& resources, const JobOptions& options) {
  const Dataset dataset(options.graph);
  const GraphInfo& info = dataset.info();
  BroadcastString(comm, info.fingerprint);  // For any ranks that were given servers.
  if (options.map != JobOptions::Map::kHost)
    LogWarning("--map has no effect without servers: all parts are mapped");
  std::vector<int> to_verify;
  for (int part = resources.local_rank; part < info.num_parts(); part += resources.local_size()) {
    to_verify.push_back(part);
  }
  if (!options.no_verify) dataset.Verify(to_verify, resources.threads);
  // This waits for the other ranks, so all parts are verified before any is used.
  std::vector<int> homes = AgreeOnHomes(comm, info, std::string(info.parts.size(), '1'));
  return {comm, resources, dataset.MapGraph(), std::move(homes)};
}

bool IsNearby(const Cluster::Server& server, int part) {
  return server.Holds(part) && server.description.host == HostName();
}

// Maps those `wanted` parts whose files this process can open. The server has verified them.
std::vector<StoredPart> MapServedParts(const Cluster& cluster, std::vector<bool> wanted) {
  std::vector<StoredPart> mapped;
  for (const Cluster::Server& server : cluster.servers) {
    std::vector<int> parts;
    for (int part = 0; part < cluster.info.num_parts(); ++part) {
      if (wanted[part] && IsNearby(server, part)) parts.push_back(part);
    }
    if (parts.empty()) continue;
    try {
      const Dataset dataset(server.description.folder);
      if (dataset.info().fingerprint != cluster.info.fingerprint) {
        throw InputError("{} now holds another dataset", server.description.folder);
      }
      std::ranges::move(dataset.Map(parts), std::back_inserter(mapped));
      for (const int part : parts) wanted[part] = false;
    } catch (const InputError& error) {
      LogWarning("asking {} for {} instead of mapping: {}", server.address, NameParts(parts),
                 error.what());
    }
  }
  return mapped;
}

// A collective. The last server may switch to a new version while the ranks connect.
Cluster ConnectAsFirstRank(Communicator& comm, const std::string& addresses,
                           const ClientOptions& client) {
  Cluster cluster = ConnectCluster(addresses, client);
  cluster.Require();
  const std::string first = BroadcastString(comm, cluster.info.fingerprint);
  if (first == cluster.info.fingerprint) return cluster;
  return ConnectCluster(addresses, client, {.fingerprint = first});
}

Job OpenServers(Communicator& comm, const Resources& resources, const std::string& addresses,
                uint64_t id, const JobOptions& options) {
  const ClientKeys keys = options.launched_servers
                              ? ClientKeys::Read("", "")
                              : ClientKeys::Read(options.key, options.server_key);
  const Cluster cluster = ConnectAsFirstRank(comm, addresses, {Seconds(options.timeout), keys, id});
  const GraphInfo& info = cluster.info;
  std::vector<std::shared_ptr<Part>> holders = cluster.Holders();
  for (const Cluster::Server& server : cluster.servers) {
    if (!server.failure.empty()) LogWarning("{}; going on with its replicas", server.failure);
  }
  std::string nearby;
  for (int part = 0; part < info.num_parts(); ++part) {
    const auto is_nearby = [part](const auto& server) { return IsNearby(server, part); };
    nearby += std::ranges::any_of(cluster.servers, is_nearby) ? '1' : '0';
  }
  std::vector<int> homes = AgreeOnHomes(comm, info, nearby);
  std::vector<bool> wanted(info.parts.size());
  for (int part = 0; part < info.num_parts(); ++part) {
    wanted[part] = nearby[part] == '1' &&
                   (options.map == JobOptions::Map::kHost ||
                    (options.map == JobOptions::Map::kOwn && homes[part] == comm.rank()));
  }
  DistGraph served(info, holders);
  const auto mapped = std::make_shared<MappedPart>(info, MapServedParts(cluster, wanted));
  for (int part = 0; part < info.num_parts(); ++part) {
    if (mapped->Stored(part) != nullptr) holders[part] = mapped;
  }
  return {comm, resources, DistGraph(info, holders), std::move(homes), std::move(served)};
}

}  // namespace

Job OpenJob(Communicator& comm, const JobOptions& options) {
  const Resources resources = ShareHost(comm, options);
  const std::string graph =
      options.launched_servers ? GetEnvironment("MQGNN_SERVERS").value_or("") : options.graph;
  // Every rank takes part, also one that was given a folder while others were given servers.
  const uint64_t id = GatherValues(comm, UnpredictableId())[0];
  return IsAddress(graph) ? OpenServers(comm, resources, graph, id, options)
                          : OpenFolder(comm, resources, options);
}

}  // namespace mqgnn
