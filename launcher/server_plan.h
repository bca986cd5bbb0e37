#pragma once

#include <string>
#include <vector>

#include "launcher/survey.h"

namespace mqgnn {

inline constexpr double kCheckpointSeconds = 28;  // Just over what a rank allows itself.

// How to start one `mqgnn serve`.
struct ServerPlan {
  std::optional<size_t> host;  // Without one, it runs beside the launcher.
  std::string name;            // Labels its output.
  std::string dataset;
  std::vector<int> parts;
  std::string address;  // Its port is 0 until the server has chosen one.
  int64_t workers = 2;
  bool no_verify = false;
  std::string key;    // Its public key, if its traffic is encrypted.
  std::string allow;  // Its clients' public keys, likewise.

  CommandLine Command(const Launch& launch) const;
};

// Gives each server a host and parts. Throws unless the hosts have all parts of one dataset.
std::vector<ServerPlan> PlanServers(const Launch& launch, const Survey& survey);

// A server of this host's whole dataset, from which the others fetch their parts.
ServerPlan PlanSender(const Launch& launch, const Survey& survey);

// The variables by which a client finds and trusts these servers.
Environment ClientEnvironment(const Launch& launch, const std::vector<ServerPlan>& servers);

}  // namespace mqgnn
