#include <unistd.h>

#include <cstdlib>
#include <list>
#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/rpc/cluster.h"
#include "common/store/dataset.h"
#include "launcher/commands.h"
#include "launcher/process.h"

namespace mqgnn {
namespace {

constexpr Seconds kPollInterval{0.02};

struct LaunchOptions {
  int64_t servers = 1;
  int64_t trainers = 1;
  std::string dataset;
  std::string mpirun = "mpirun";
  bool no_verify = false;
  Arguments job;
};

// Unwinds the launcher, which stops its children, when the outcome is already known and reported.
struct EndWith {
  int status;
};

void Pause(Seconds time) {
  if (const std::optional<int> signal = WaitForEvent(time)) {
    LogInfo("stopping the job on signal {}", *signal);
    throw EndWith{128 + *signal};
  }
}

// The graph servers of one job, each on a free loopback port.
class ServerGroup {
 public:
  ServerGroup(const std::string& dataset, int64_t count, bool no_verify) {
    const int parts = Dataset(dataset).info().num_parts();
    if (count > parts) {
      throw InputError("{} has {}, too few for {} servers; lower --servers, or partition it finer",
                       dataset, FormatCount(parts, "part"), count);
    }
    const int64_t workers = std::clamp<int64_t>(std::ssize(AllowedCpus()) / count, 2, 32);
    for (int64_t i = 0; i < count; ++i) {
      const Range share = EvenShare(parts, count, i);
      std::vector<int> held;
      for (int64_t part = share.begin; part < share.end; ++part) {
        held.push_back(static_cast<int>(part));
      }
      servers_.emplace_back(held, workers, dataset, no_verify);
    }
    for (Server& server : servers_) server.AwaitAddress();
  }

  std::string Addresses() const {
    std::vector<std::string> addresses;
    for (const Server& server : servers_) addresses.push_back(server.address);
    return Join(addresses, ",");
  }

  void CheckAlive() {
    for (Server& server : servers_) {
      if (const std::optional<int> status = server.process.Poll()) {
        throw Error("the server of {} at {} ended with status {}, so the job is stopped",
                    NameParts(server.parts), server.address, *status);
      }
    }
  }

 private:
  struct Server {
    Server(const std::vector<int>& held, int64_t workers, const std::string& dataset,
           bool no_verify)
        : parts(held),
          process({SiblingProgram("mqgnn-serve"), "--parts", Join(held, ","), "--workers",
                   std::to_string(workers), "--listen", "tcp://127.0.0.1:0", "--json",
                   Format("--no-verify={}", no_verify), "--", dataset},
                  true) {}

    // Checking a large part takes as long as it takes, so this ends only with the process.
    void AwaitAddress() {
      while (!process.output().ends_with('\n')) {
        if (process.Poll() == 2) throw EndWith{2};
        if (process.Poll()) throw Error("the server of {} did not start", NameParts(parts));
        Pause(kPollInterval);
      }
      address = nlohmann::json::parse(process.output()).at("address");
    }

    std::vector<int> parts;
    ChildProcess process;
    std::string address;
  };

  std::list<Server> servers_;
};

// Has the command check its own options, before anything is started, and say what to serve.
void AskForGraph(Arguments command, LaunchOptions& launch) {
  command.insert(command.begin() + 2, "--print-graph");
  ChildProcess check(command, true);
  while (!check.Poll()) {
    check.output();
    Pause(kPollInterval);
  }
  if (check.Poll() != 0) throw EndWith{check.Poll() == 2 ? 2 : 1};
  const auto answer = nlohmann::json::parse(check.output(), nullptr, false);
  if (!answer.is_object()) Execute(command);  // It printed its help.
  launch.dataset = answer.at("graph");
  launch.no_verify = answer.at("no_verify");
}

Arguments UnderMpirun(const LaunchOptions& launch, const Arguments& command) {
  // Unbound, because a rank is many threads; the ranks divide the cores among themselves.
  Arguments words = {launch.mpirun,     "-np",       std::to_string(launch.trainers),
                     "--oversubscribe", "--bind-to", "none"};
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

// The command that each rank runs. For one of ours, it also finds the dataset.
Arguments RankCommand(LaunchOptions& launch, bool json) {
  Arguments command = launch.job;
  if (command.size() > 1 && command[0] == "--") {
    if (launch.servers > 0 && launch.dataset.empty()) {
      throw InputError("name the dataset to serve with --dataset, or pass --servers 0");
    }
    return {command.begin() + 1, command.end()};
  }
  if (command.empty() || (command[0] != "train" && command[0] != "predict")) {
    throw InputError("say what to launch: train, predict, or a program after `--`");
  }
  if (!launch.dataset.empty()) {
    throw InputError("--dataset is for a program after `--`; {} names its own graph", command[0]);
  }
  for (const std::string& word : command) {
    if (word == "--servers" || word == "--trainers") {
      throw InputError("{} is an option of launch, so it goes before {}", word, command[0]);
    }
  }
  command.insert(command.begin(), SiblingProgram("mqgnn"));
  AskForGraph(command, launch);
  if (IsAddress(launch.dataset) && launch.servers > 0) {
    throw InputError("{} is already served; pass --servers 0, or a dataset folder", launch.dataset);
  }
  if (launch.servers > 0) command.insert(command.begin() + 2, "--launched-servers");
  if (json) command.insert(command.begin() + 2, "--json");
  return command;
}

int Launch(LaunchOptions& launch, bool json) {
  const Arguments command = RankCommand(launch, json);
  std::optional<ServerGroup> servers;
  if (launch.servers > 0) {
    servers.emplace(launch.dataset, launch.servers, launch.no_verify);
    setenv("MQGNN_SERVERS", servers->Addresses().c_str(), 1);
  }
  // Under mpirun a rank's standard error is a pipe, whatever ours is.
  if (isatty(STDERR_FILENO) != 0) DefaultEnvironment("MQGNN_TERMINAL", "1");
  ChildProcess ranks(UnderMpirun(launch, command), false);
  while (!ranks.Poll()) {
    if (servers) servers->CheckAlive();
    Pause(Seconds(1));
  }
  const int status = ranks.Poll().value();
  const bool foreign = launch.job[0] == "--";
  return foreign || status <= 2 ? status : 1;
}

}  // namespace

int RunLaunch(const Arguments& arguments) {
  LaunchOptions launch;
  Options options(
      "launch",
      "Start graph servers and trainers on this host, and stop them together. After the options "
      "comes train or predict with its own options, or -- and any program, which finds the servers "
      "in MQGNN_SERVERS.",
      "  mqgnn launch --servers 2 --trainers 4 train dataset -o run\n"
      "  mqgnn launch --servers 2 --trainers 2 --dataset dataset -- python job.py");
  options.Integer("--servers", launch.servers, 0, 1024, "Graph servers, which share the parts");
  options.Integer("--trainers", launch.trainers, 1, 1024, "Ranks, started by mpirun");
  options.Text("--dataset", "DIR", launch.dataset, "What to serve to a program after --");
  options.Text("--mpirun", "PROGRAM", launch.mpirun, "Open MPI's launcher");
  options.KeepRest(launch.job);
  if (!options.Parse(arguments)) return 0;
  BlockSignals();
  try {
    return Launch(launch, options.json());
  } catch (const EndWith& end) {
    return end.status;
  }
}

}  // namespace mqgnn
