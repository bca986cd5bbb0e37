#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/comm/placement.h"
#include "common/rpc/address.h"
#include "common/rpc/keys.h"
#include "launcher/commands.h"
#include "launcher/server_group.h"

namespace mqgnn {
namespace {

constexpr double kSecondsAfterError = 8;  // mpirun may wait for ever for a host that is gone.
constexpr double kLongestPauseSeconds = 30;

CommandLine RankCommand(const Launch& launch, const std::optional<ServerGroup>& servers) {
  const LaunchOptions& options = launch.options;
  CommandLine command;
  if (options.foreign()) {
    command.words.assign(options.job.begin() + 1, options.job.end());
  } else {
    Arguments flags;
    if (servers) flags.emplace_back("--launched-servers");
    if (options.json) flags.emplace_back("--json");
    command.words = launch.OwnJob(flags);
  }
  Environment& environment = command.environment;
  if (servers) environment = ClientEnvironment(launch, servers->plans());
  if (options.max_restarts > 0) environment["MQGNN_RESTARTS"] = std::to_string(launch.attempt);
  if (!options.interface.empty()) environment.merge(InterfaceSettings(options.interface));
  if (GetEnvironment("SLURM_NTASKS")) {
    const std::vector<int64_t>& ranks = launch.starter.ranks();
    environment["SLURM_NTASKS"] = std::to_string(std::reduce(ranks.begin(), ranks.end()));
  }
  // A rank's standard error is a pipe, whatever ours is.
  if (GetEnvironment("MQGNN_TERMINAL").value_or(isatty(STDERR_FILENO) != 0 ? "1" : "0") == "1") {
    environment["MQGNN_TERMINAL"] = "relayed";
  }
  return launch.starter.OnAllRanks(command);
}

// Without servers, each rank reads the whole dataset itself.
void RequireDatasetOnRanks(const Launch& launch, const Survey& survey) {
  if (launch.starter.only_here() || launch.options.foreign()) return;
  for (size_t host = 0; host < survey.hosts().size() && launch.starter.ranks()[host] > 0; ++host) {
    const HostReport& report = survey.hosts()[host];
    if (report.no_dataset.empty() && std::ssize(report.parts) == report.num_parts) continue;
    throw InputError("with --servers 0, each host needs all of {}, and {} does not have it",
                     report.graph, launch.starter.hosts()[host].name);
  }
}

// Lets training write a checkpoint, unless a second signal comes.
[[noreturn]] void StopGently(const Launch& launch, ChildProcess& ranks, int signal) {
  const bool checkpoint = signal != SIGINT && launch.options.trains();
  LogInfo("stopping the job on signal {}{}", signal, checkpoint ? ", after a checkpoint" : "");
  if (checkpoint) ranks.Signal(SIGUSR2);
  for (const Stopwatch waited;
       checkpoint && !ranks.Poll() && waited.seconds() < kCheckpointSeconds;) {
    if (launch.supervisor.Wait(Seconds(0.5)).value_or(SIGUSR1) != SIGUSR1) break;
  }
  throw EndWith{128 + signal};
}

int Supervise(const Launch& launch, ChildProcess& ranks, std::optional<ServerGroup>& servers) {
  const bool foreign = launch.options.foreign();
  while (!ranks.Poll()) {
    const std::optional<int> signal = launch.supervisor.Wait(Seconds(0.1));
    if (signal == SIGUSR1) {
      ranks.Signal(SIGUSR1);
    } else if (signal) {
      StopGently(launch, ranks, *signal);
    }
    if (servers) servers->Revive();
    if (!foreign && ranks.SinceError() > kSecondsAfterError) return 1;
  }
  return foreign || ranks.Poll() <= 2 ? *ranks.Poll() : 1;
}

// Starts everything, and returns the ranks' status.
int Attempt(const Launch& launch, bool& ranks_started) {
  const Survey survey(launch);
  std::optional<ServerGroup> servers;
  // A job that names its servers needs none from us, unless they were asked for.
  if (launch.options.servers.value_or(IsAddress(survey.hosts()[0].graph) ? 0 : 1) > 0) {
    const std::vector<ServerPlan> plans = PlanServers(launch, survey);
    if (!launch.options.send_parts.empty()) SendParts(launch, survey, plans);
    servers.emplace(launch, plans);
  } else {
    RequireDatasetOnRanks(launch, survey);
  }
  const CommandLine command = RankCommand(launch, servers);
  if (launch.options.dry_run) {
    PrintLine(command.Text());
    return 0;
  }
  // Slurm's SIGTERM reaches mpirun too, which would kill the ranks before their checkpoint.
  const bool shielded = GetEnvironment("SLURM_JOB_NODELIST") && !launch.starter.uses_srun();
  // mpirun would pass the summary on, and keep silent if that fails.
  const bool relays = launch.options.json && !launch.options.foreign();
  ChildProcess ranks(
      launch.supervisor, command,
      {.capture = relays, .label = "trainers", .stop_signal = shielded ? SIGINT : SIGTERM});
  ranks_started = true;
  const auto stop_all = [](Supervisor* supervisor) { supervisor->RequestStopOfAll(); };
  const std::unique_ptr<Supervisor, decltype(stop_all)> at_exit(&launch.supervisor);
  const int status = Supervise(launch, ranks, servers);
  if (!ranks.output().empty()) PrintLine(Trim(ranks.output()));
  return status;
}

int AttemptUntilDone(Launch& launch) {
  for (bool started = false;;) {
    int status = 1;
    // An earlier attempt's agent may end late, and then removes its key.
    if (launch.options.serves() && !launch.options.insecure) {
      launch.key_file = Format("/tmp/mqgnn-{}-{}.key", launch.id, launch.attempt);
    }
    // Once the job has run, a host that is not back yet is no mistake of the user's.
    try {
      status = Attempt(launch, started);
    } catch (const EndWith& end) {
      if (!started || end.status > 128) throw;
      status = end.status;
    } catch (const Error& failure) {
      if (!started) throw;
      ReportFailure(failure);
      status = ExitStatus(failure);
    }
    const bool refused = status == 2 && !launch.options.foreign();
    if (status == 0 || refused || launch.attempt == launch.options.max_restarts) return status;
    const double pause =
        std::min(std::ldexp(1.0, std::min<int64_t>(launch.attempt, 8)), kLongestPauseSeconds);
    LogWarning("the job ended with status {}; restart {} of {} in {:g} s", status, ++launch.attempt,
               launch.options.max_restarts, pause);
    for (const Stopwatch waited; waited.seconds() < pause;) Pause(launch.supervisor, Seconds(0.1));
  }
}

}  // namespace

int RunLaunch(const Arguments& arguments) {
  LaunchOptions chosen;
  Options options(
      "launch",
      "Start graph servers and trainers, on this host or several, and stop them together. After "
      "the options comes train, embed, predict or evaluate with its own options, or -- and any "
      "program, which finds the servers in MQGNN_SERVERS, their keys in MQGNN_KEY and "
      "MQGNN_SERVER_KEY, and its number of restarts in MQGNN_RESTARTS.",
      "  mqgnn launch --servers 2 --trainers 4 train dataset -o run\n"
      "  mqgnn launch --hosts a:2,b:2 --send-parts /scratch/dataset train dataset -o run\n"
      "  mqgnn launch --servers 2 --trainers 2 --dataset dataset -- python job.py");
  chosen.Declare(options);
  if (!options.Parse(arguments)) return 0;
  chosen.json = options.json();
  chosen.Validate();
  for (const char* question : {"--help", "--help-all", "-h", "--version"}) {
    if (!chosen.foreign() && std::ranges::count(chosen.job, question) > 0) {
      Execute({SiblingProgram("mqgnn"), chosen.job[0], question});
    }
  }
  if (chosen.dry_run && chosen.json) throw InputError("--dry-run prints commands, not --json");
  Supervisor supervisor;
  try {
    const Starter starter(chosen, supervisor);
    Launch launch{chosen, starter, supervisor, Format("{:016x}", UnpredictableId())};
    return AttemptUntilDone(launch);
  } catch (const EndWith& end) {
    return end.status;
  }
}

}  // namespace mqgnn
