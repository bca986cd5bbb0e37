#include "launcher/server_group.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "common/base/log.h"
#include "common/base/program.h"
#include "common/rpc/cluster.h"

namespace mqgnn {
namespace {

constexpr int kMostEarlyEnds = 5;
constexpr double kSettledSeconds = 30;
constexpr double kFirstPauseSeconds = 0.1;  // It doubles with each early end.

}  // namespace

ServerGroup::ServerGroup(const Launch& launch, const std::vector<ServerPlan>& plans)
    : launch_(launch) {
  for (const ServerPlan& plan : plans) servers_.emplace_back().plan = plan;
  if (launch.options.dry_run) {
    for (const ServerPlan& plan : plans) PrintLine(plan.Command(launch).Text() + " &");
    return;
  }
  try {
    for (Server& server : servers_) Start(server);
    for (Server& server : servers_) AwaitAddress(server);
  } catch (...) {
    RequestStop();
    throw;
  }
}

ServerGroup::~ServerGroup() { RequestStop(); }

void ServerGroup::RequestStop() {
  for (Server& server : servers_) {
    if (server.process) server.process->RequestStop();
  }
}

std::vector<ServerPlan> ServerGroup::plans() const {
  std::vector<ServerPlan> all;
  for (const Server& server : servers_) all.push_back(server.plan);
  return all;
}

void ServerGroup::Start(Server& server) {
  server.process.emplace(launch_.supervisor, server.plan.Command(launch_),
                         ChildOptions{.capture = true, .label = server.plan.name});
  server.since_change.Restart();
}

// Checking a large part takes as long as it takes, so this ends only with the process.
void ServerGroup::AwaitAddress(Server& server) {
  const std::string& output = server.process->output();
  const auto start = [&output] { return output.find(R"({"address":)"); };
  for (bool said = false; output.find('\n', start()) == std::string::npos;) {
    const std::optional<int> status = server.process->Poll();
    if (status && server.process->SinceError()) throw EndWith{status == 2 ? 2 : 1};
    if (status) throw Error("{} ended with status {} as it started", server.plan.name, *status);
    if (server.since_change.seconds() > 10 && !std::exchange(said, true)) {
      LogInfo("waiting for {} to check {}", server.plan.name, NameParts(server.plan.parts));
    }
    Pause(launch_.supervisor, Seconds(0.5));
  }
  const std::string line = output.substr(start(), output.find('\n', start()) - start());
  server.plan.address = nlohmann::json::parse(line).at("address");
  server.plan.no_verify = true;  // A restart has to be quicker than the ranks' time-out.
}

void ServerGroup::Revive() {
  for (Server& server : servers_) {
    if (!server.process) {
      if (server.since_change.seconds() > std::ldexp(kFirstPauseSeconds, server.early_ends)) {
        Start(server);
      }
    } else if (const std::optional<int> status = server.process->Poll()) {
      server.process.reset();
      server.early_ends =
          server.since_change.Restart() < kSettledSeconds ? server.early_ends + 1 : 1;
      const std::string news = Format("the server of {} at {} ended with status {}",
                                      NameParts(server.plan.parts), server.plan.address, *status);
      if (server.early_ends > kMostEarlyEnds) {
        throw Error("{}, after {} restarts, so the job is stopped", news, kMostEarlyEnds);
      }
      LogWarning("{}; starting it again", news);
    }
  }
}

void SendParts(const Launch& launch, const Survey& survey, const std::vector<ServerPlan>& servers) {
  std::map<size_t, std::vector<int>> wanted;
  for (const ServerPlan& server : servers) {
    if (launch.starter.IsHere(*server.host)) continue;
    std::ranges::copy(server.parts, std::back_inserter(wanted[*server.host]));
  }
  if (wanted.empty()) return;
  const ServerGroup sender(launch, {PlanSender(launch, survey)});
  std::list<ChildProcess> fetches;
  for (const auto& [host, parts] : wanted) {
    const CommandLine fetch = launch.starter.OnHost(
        host, {{SiblingProgram("mqgnn"), "fetch", sender.plans()[0].address, "--parts",
                Join(parts, ","), "--output=" + launch.options.send_parts},
               ClientEnvironment(launch, sender.plans())});
    if (launch.options.dry_run) {
      PrintLine(fetch.Text());
    } else {
      fetches.emplace_back(launch.supervisor, fetch,
                           ChildOptions{.label = launch.starter.hosts()[host].name});
    }
  }
  for (auto host = wanted.begin(); ChildProcess& fetch : fetches) {
    while (!fetch.Poll()) Pause(launch.supervisor, Seconds(0.5));
    if (fetch.Poll() != 0 && fetch.SinceError()) throw EndWith{fetch.Poll() == 2 ? 2 : 1};
    if (fetch.Poll() != 0) {
      throw Error("sending parts to {} failed", launch.starter.hosts()[host->first].name);
    }
    ++host;
  }
}

}  // namespace mqgnn
