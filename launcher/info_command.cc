#include <nlohmann/json.hpp>

#include "common/base/log.h"
#include "common/base/program.h"
#include "common/rpc/address.h"
#include "common/rpc/cluster.h"
#include "common/store/dataset.h"
#include "common/store/description.h"
#include "launcher/commands.h"

namespace mqgnn {
namespace {

nlohmann::ordered_json AsJson(const Cluster::Server& server) {
  const ServerDescription& description = server.description;
  if (!server.failure.empty()) return {{"address", server.address}, {"error", server.failure}};
  const ServerLoad& load = description.load;
  nlohmann::ordered_json datasets;
  for (const auto& [fingerprint, jobs] : load.datasets)
    datasets.push_back({{"fingerprint", fingerprint}, {"jobs", jobs}});
  return {{"address", server.address},
          {"host", description.host},
          {"parts", description.parts},
          {"version", description.version},
          {"uptime_seconds", load.uptime_seconds},
          {"busy", load.busy},
          {"jobs", load.jobs},
          {"connections", load.connections},
          {"open_requests", load.open_requests},
          {"answered", load.answered},
          {"memory_used", load.memory_used},
          {"memory", load.memory},
          {"draining", load.draining},
          {"datasets", datasets}};
}

std::string AsText(const Cluster::Server& server) {
  const ServerDescription& description = server.description;
  if (!server.failure.empty()) return server.failure;
  const ServerLoad& load = description.load;
  std::string datasets;
  for (const auto& [fingerprint, jobs] : load.datasets) {
    datasets += Format("\n{:<13}dataset {}: {}{}", "", fingerprint, FormatCount(jobs, "job"),
                       fingerprint == load.datasets.back().fingerprint ? ", newest" : "");
  }
  return Format("{} on {}: {}\n{:<13}{}, up {}, {:.0f}% busy, {}, {}, {} of {}{}{}", server.address,
                description.host, NameParts(description.parts), "", description.version,
                FormatDuration(load.uptime_seconds), 100 * std::min(load.busy, 1.0),
                FormatCount(load.jobs, "job"), FormatCount(load.open_requests, "open request"),
                FormatBytes(load.memory_used), FormatBytes(load.memory),
                load.draining ? ", draining" : "", datasets);
}

void PrintServers(const Cluster& cluster, bool json) {
  nlohmann::ordered_json report = DescribeAsJson(cluster.info);
  std::string text = DescribeAsText(cluster.info);
  for (const Cluster::Server& server : cluster.servers) {
    report["servers"].push_back(AsJson(server));
    text += Format("\n{:<13}{}",
                   server.failure.empty() ? "server"
                   : server.refused       ? "unusable"
                                          : "down",
                   AsText(server));
  }
  const std::vector<int> missing = cluster.MissingParts();
  report["missing_parts"] = missing;
  if (!missing.empty()) text += Format("\n{:<13}{}", "not served", NameParts(missing));
  PrintLine(json ? report.dump() : text);
}

}  // namespace

int RunInfo(const Arguments& arguments) {
  std::string graph;
  double timeout = 10;
  bool verify = false;
  std::vector<int> parts;
  std::string key;
  std::string server_key;
  Options options("info", "Describe a dataset, or the servers that hold one.",
                  "  mqgnn info dataset --verify\n"
                  "  mqgnn info tcp://127.0.0.1:5601,tcp://127.0.0.1:5602");
  options.Text("GRAPH", "GRAPH", graph, "A dataset folder, or server addresses joined by commas")
      .required = true;
  options.Flag("--verify", verify, "Compare every file of a dataset folder with its checksum");
  options.Integers("--parts", parts, 0, "The parts that --verify reads (default: all)");
  options.Number("--timeout", timeout, 0.1, 1e6, "Seconds to wait for a server");
  ClientKeys::Declare(options, key, server_key);
  if (!options.Parse(arguments)) return 0;

  if (!parts.empty() && !verify) throw InputError("--parts is for --verify");
  if (IsAddress(graph)) {
    if (verify) throw InputError("--verify needs a dataset folder; servers verify as they start");
    const Cluster cluster = ConnectCluster(
        graph, {Seconds(timeout), ClientKeys::Read(key, server_key)}, {.every_server = true});
    PrintServers(cluster, options.json());
    if (std::ranges::any_of(cluster.servers, &Cluster::Server::refused)) return 2;
    const auto is_up = [](const Cluster::Server& server) { return server.failure.empty(); };
    return std::ranges::all_of(cluster.servers, is_up) ? 0 : 1;
  }
  const Dataset dataset(graph);
  if (verify) {
    dataset.Verify(parts.empty() ? dataset.AllParts() : parts);
    LogInfo("every file matches its checksum");
  }
  PrintLine(options.json() ? DescribeAsJson(dataset.info()).dump()
                           : DescribeAsText(dataset.info()));
  return 0;
}

}  // namespace mqgnn
