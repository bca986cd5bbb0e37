#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/graph/part.h"
#include "common/rpc/channel.h"

namespace mqgnn {

// Graph servers of one dataset.
struct Cluster {
  struct Server {
    std::string address;
    ServerDescription description;  // It has no parts if the server did not answer.
    std::string failure;            // Why it did not.
    bool refused = false;           // Whether that is the user's doing, such as a wrong key.

    bool Holds(int part) const { return std::ranges::count(description.parts, part) > 0; }
    bool Has(const std::string& fingerprint) const {
      return std::ranges::count(description.load.datasets, fingerprint, &HeldDataset::fingerprint) >
             0;
    }
  };

  GraphInfo info;
  std::vector<Server> servers;  // By address, whatever order they were listed in.
  std::shared_ptr<Channel> channel;

  Replicas ReplicasOf(int part) const;

  // Those of `parts`, or without any, of all parts, that no server holds.
  std::vector<int> MissingParts(std::vector<int> parts = {}) const;

  // Throws if any of those is missing, naming it and the likely cause.
  void Require(const std::vector<int>& parts = {}) const;

  // What answers for each part. Parts with the same servers share one, and so share requests.
  // Throws, naming them, if parts are missing.
  std::vector<std::shared_ptr<Part>> Holders() const;
};

struct Wanted {
  std::vector<int> parts;     // Empty for all.
  bool every_server = false;  // To wait for each, and to note those of another dataset as failed.
  std::string fingerprint;    // Empty for the newest version that they all have.
};

// Greets a comma-separated list of servers. It waits up to the time-out for those that are not up
// yet, but only briefly once the others hold the wanted parts. Throws if none answers and admits
// us, or if they have no version of the dataset in common.
Cluster ConnectCluster(const std::string& addresses, const ClientOptions& options,
                       const Wanted& wanted = {});

// "part 2" or "parts 0,1".
std::string NameParts(const std::vector<int>& parts);

}  // namespace mqgnn
