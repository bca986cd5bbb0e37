#include "launcher/server_plan.h"

#include <numeric>

#include "common/base/host.h"
#include "common/base/log.h"
#include "common/rpc/address.h"
#include "common/rpc/cluster.h"

namespace mqgnn {
namespace {

std::string AddressWith(const Launch& launch, const std::string& ip, int64_t port) {
  if (port == 0 && launch.options.dry_run) return Format("tcp://{}:PORT", ip);
  return IsIpv6(ip) ? Format("tcp://[{}]:{}", ip, port) : Format("tcp://{}:{}", ip, port);
}

// The report whose dataset the job is to use.
const HostReport& FindDataset(const Launch& launch, const Survey& survey) {
  const std::vector<Host>& hosts = launch.starter.hosts();
  const std::vector<HostReport>& reports = survey.hosts();
  if (IsAddress(reports[0].graph)) {
    throw InputError("{} is already served; pass --servers 0, or a dataset folder",
                     reports[0].graph);
  }
  if (!launch.options.send_parts.empty() || launch.starter.only_here() || launch.options.dry_run) {
    if (!survey.sender().no_dataset.empty()) throw InputError("{}", survey.sender().no_dataset);
    return survey.sender();
  }
  const auto first = std::ranges::find(reports, "", &HostReport::no_dataset);
  if (first == reports.end()) {
    throw InputError("on {}, working in {}: {}", hosts[0].name, reports[0].folder,
                     reports[0].no_dataset);
  }
  for (size_t host = 0; host < hosts.size(); ++host) {
    if (!reports[host].no_dataset.empty() || reports[host].fingerprint == first->fingerprint)
      continue;
    throw InputError("{} is dataset {} on {}, but {} on {}; use --send-parts, or copy it again",
                     first->graph, first->fingerprint, hosts[first - reports.begin()].name,
                     reports[host].fingerprint, hosts[host].name);
  }
  return *first;
}

// Throws unless the servers have every part between them.
void RequireAllParts(const Launch& launch, const Survey& survey, const HostReport& source,
                     const std::vector<std::vector<int>>& available) {
  std::vector<int> missing(source.num_parts);
  std::iota(missing.begin(), missing.end(), 0);
  for (const std::vector<int>& parts : available) {
    std::erase_if(missing, [&](int part) { return std::ranges::binary_search(parts, part); });
  }
  if (missing.empty()) return;
  if (launch.starter.only_here() || !launch.options.send_parts.empty()) {
    throw InputError("{} lacks {}", source.graph, NameParts(missing));
  }
  Arguments holdings;
  for (size_t host = 0; host < survey.hosts().size(); ++host) {
    const std::vector<int>& parts = survey.hosts()[host].parts;
    holdings.push_back(Format("{} has {}{}", launch.starter.hosts()[host].name,
                              parts.empty() ? "none" : NameParts(parts),
                              host < available.size() ? "" : " but no server"));
  }
  throw InputError("no server's host has {} of {} ({}); copy what is missing, or use --send-parts",
                   NameParts(missing), source.graph, Join(holdings, "; "));
}

}  // namespace

CommandLine ServerPlan::Command(const Launch& launch) const {
  CommandLine command{{SiblingProgram("mqgnn"), "serve", "--parts", Join(parts, ","), "--workers",
                       std::to_string(workers), "--listen", address, "--drain-seconds", "0",
                       "--json"}};
  Arguments& words = command.words;
  // A scheduler's SIGTERM reaches all processes at once, and the ranks' last steps need the
  // servers.
  words.insert(words.end(), {"--linger-seconds", Format("{}", kCheckpointSeconds)});
  if (no_verify) words.emplace_back("--no-verify");
  if (launch.key_file.empty()) words.emplace_back("--insecure");
  if (!launch.key_file.empty()) words.insert(words.end(), {"--key", launch.key_file});
  if (!allow.empty()) words.insert(words.end(), {"--allow", allow});
  words.insert(words.end(), {"--", dataset});
  if (GetEnvironment("NOTIFY_SOCKET")) command.environment["NOTIFY_SOCKET"] = std::nullopt;
  return host ? launch.starter.OnHost(*host, command) : command;
}

std::vector<ServerPlan> PlanServers(const Launch& launch, const Survey& survey) {
  const LaunchOptions& options = launch.options;
  const std::vector<Host>& hosts = launch.starter.hosts();
  const HostReport& source = FindDataset(launch, survey);
  if (options.servers > source.num_parts) {
    throw InputError("{} has {}, too few for {} servers; lower --servers, or partition it finer",
                     source.graph, FormatCount(source.num_parts, "part"), *options.servers);
  }
  const bool sending = !options.send_parts.empty();
  const size_t count = options.servers.value_or(std::ssize(hosts));
  std::vector<std::vector<int>> available;
  available.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    available.push_back(sending ? source.parts : survey.hosts()[i % hosts.size()].parts);
  }
  RequireAllParts(launch, survey, source, available);
  const std::vector<std::vector<int>> assigned = AssignParts(available, source.num_parts);
  std::vector<ServerPlan> plans;
  for (size_t i = 0; i < count; ++i) {
    const size_t host = i % hosts.size();
    const HostReport& report = survey.hosts()[host];
    if (assigned[i].empty()) {
      if (available[i].empty())
        LogInfo("{} has no part of {}, and so no server", hosts[host].name, source.graph);
      continue;
    }
    const bool sent = sending && !launch.starter.IsHere(host);
    const auto neighbours = static_cast<int64_t>((count + hosts.size() - 1) / hosts.size());
    const int64_t port =
        options.port == 0 ? 0 : options.port + static_cast<int64_t>(i / hosts.size());
    ServerPlan& plan = plans.emplace_back(
        ServerPlan{.host = host,
                   .name = Format("server {}{}", plans.size(),
                                  launch.starter.only_here() ? "" : " on " + hosts[host].name),
                   .dataset = sent ? options.send_parts : source.graph,
                   .parts = assigned[i],
                   .address = AddressWith(launch, survey.AddressOf(host), port),
                   .workers = std::clamp<int64_t>(report.cores / neighbours, 2, 32),
                   .no_verify = source.no_verify || sent});
    // On loopback the key alone keeps other users out, at no cost.
    if (!launch.key_file.empty() && !IsLocalAddress(plan.address)) {
      plan.key = report.key;
      plan.allow = survey.AllKeys();
    }
  }
  return plans;
}

ServerPlan PlanSender(const Launch& launch, const Survey& survey) {
  const HostReport& here = survey.sender();
  const bool keyed = !launch.key_file.empty();
  return {.name = "sender",
          .dataset = here.graph,
          .parts = here.parts,
          .address = AddressWith(launch, survey.SenderAddress(), 0),
          .workers = std::clamp<int64_t>(here.cores, 2, 8),
          .no_verify = true,  // Each receiver does.
          .key = keyed ? here.key : "",
          .allow = keyed ? survey.AllKeys() : ""};
}

Environment ClientEnvironment(const Launch& launch, const std::vector<ServerPlan>& servers) {
  Arguments addresses;
  Arguments keys;
  for (const ServerPlan& server : servers) {
    addresses.push_back(server.address);
    if (!server.key.empty()) keys.push_back(server.key + "@" + server.address);
  }
  const auto unless_empty = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
  };
  return {{"MQGNN_SERVERS", Join(addresses, ",")},
          {"MQGNN_KEY", unless_empty(launch.key_file)},
          {"MQGNN_SERVER_KEY", unless_empty(Join(keys, ","))}};
}

}  // namespace mqgnn
