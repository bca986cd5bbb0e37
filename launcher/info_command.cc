#include <nlohmann/json.hpp>

#include "common/base/log.h"
#include "common/base/program.h"
#include "common/rpc/cluster.h"
#include "common/store/dataset.h"
#include "common/store/description.h"
#include "launcher/commands.h"

namespace mqgnn {
namespace {

void PrintServers(const Cluster& cluster, bool json) {
  nlohmann::ordered_json report = DescribeAsJson(cluster.info);
  std::string text = DescribeAsText(cluster.info);
  for (const auto& [address, description, part] : cluster.servers) {
    report["servers"].push_back(
        {{"address", address}, {"host", description.host}, {"parts", description.parts}});
    text += Format("\n{:<13}{} on {}: {}", "server", address, description.host,
                   NameParts(description.parts));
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
  Options options("info", "Describe a dataset, or the servers that hold one.",
                  "  mqgnn info dataset --verify\n"
                  "  mqgnn info tcp://127.0.0.1:5601,tcp://127.0.0.1:5602");
  options.Text("GRAPH", "GRAPH", graph, "A dataset folder, or server addresses joined by commas")
      .required = true;
  options.Flag("--verify", verify, "Compare every file of a dataset folder with its checksum");
  options.Number("--timeout", timeout, 0.1, 1e6, "Seconds to wait for a server");
  if (!options.Parse(arguments)) return 0;

  if (IsAddress(graph)) {
    if (verify) throw InputError("--verify needs a dataset folder; servers verify as they start");
    PrintServers(ConnectCluster(graph, Seconds(timeout)), options.json());
    return 0;
  }
  const Dataset dataset(graph);
  if (verify) {
    dataset.Verify(dataset.AllParts());
    LogInfo("every file matches its checksum");
  }
  PrintLine(options.json() ? DescribeAsJson(dataset.info()).dump()
                           : DescribeAsText(dataset.info()));
  return 0;
}

}  // namespace mqgnn
