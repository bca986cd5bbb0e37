#include "launcher/starter.h"

#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/text.h"
#include "common/comm/placement.h"

namespace mqgnn {
namespace {

// What a program prints, or nothing if it fails.
std::optional<std::string> Ask(Supervisor& supervisor, const Arguments& words, double timeout) {
  ChildProcess child(supervisor, {words}, {.capture = true});
  for (const Stopwatch waited; !child.Poll() && waited.seconds() < timeout;) {
    Pause(supervisor, Seconds(0.5));
  }
  if (child.Poll() != 0) return std::nullopt;
  return child.output().empty() ? child.errors() : child.output();
}

std::vector<Host> FindHosts(const LaunchOptions& options, Supervisor& supervisor) {
  if (!options.hosts.empty()) return ParseHosts(options.hosts);
  if (!options.hostfile.empty()) return ReadHostfile(options.hostfile);
  const std::optional<std::string> nodes = GetEnvironment("SLURM_JOB_NODELIST");
  if (!nodes) return {{"localhost"}};
  const auto names =
      Ask(supervisor, {"scontrol", "show", "hostnames", *nodes}, options.start_timeout);
  if (!names) throw Error("`scontrol show hostnames {}` failed; pass --hosts", *nodes);
  // Unless tasks were asked for, Slurm counts cores.
  const bool asked = GetEnvironment("SLURM_NTASKS").has_value();
  return SlurmHosts(*names, asked ? GetEnvironment("SLURM_TASKS_PER_NODE").value_or("") : "");
}

// The variables that mpirun would not take to other hosts, and a job may depend on.
Arguments ForwardedVariables() {
  Arguments names;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    for (const char* start : {"MQGNN_", "NCCL_", "UCX_", "FI_", "OMP_", "KMP_", "MKL_",
                              "PATH=", "LD_LIBRARY_PATH=", "PYTHONPATH="}) {
      if (text.starts_with(start)) names.emplace_back(text.substr(0, text.find('=')));
    }
  }
  return names;
}

}  // namespace

Starter::Starter(const LaunchOptions& options, Supervisor& supervisor)
    : options_(options), hosts_(FindHosts(options, supervisor)) {
  if (EnvironmentNumber("SLURM_STEP_NUM_TASKS") > 1 ||
      EnvironmentNumber("OMPI_COMM_WORLD_SIZE") > 1) {
    throw InputError("launch starts the ranks itself; run it once, not under srun or mpirun");
  }
  const auto others = std::ranges::stable_partition(hosts_, &Host::IsLocal);
  if (others.begin() - hosts_.begin() > 1) {
    throw InputError("{} and {} are both this host; name it once", hosts_[0].name, hosts_[1].name);
  }
  first_is_here_ = others.begin() != hosts_.begin();
  int64_t slots = 0;
  for (const Host& host : hosts_) slots += host.slots;
  ranks_ = PlaceRanks(hosts_, options.trainers.value_or(slots));

  const bool allocated = GetEnvironment("SLURM_JOB_NODELIST").has_value();
  srun_ = options.starter == "srun";
  if (srun_ && !allocated) {
    throw InputError("--starter srun needs an allocation; run launch under sbatch or salloc");
  }
  if (options.starter == "auto" && allocated && !only_here()) {
    const auto kinds = Ask(supervisor, {"srun", "--mpi=list"}, options.start_timeout);
    srun_ =
        GetEnvironment("SLURM_MPI_TYPE") || kinds.value_or("").find("pmix_v") != std::string::npos;
  }
}

CommandLine Starter::OnHost(size_t host, const CommandLine& command) const {
  return IsHere(host) && !srun_ ? command : Start({{hosts_[host].name, 1}}, false, command);
}

CommandLine Starter::OnAllRanks(const CommandLine& command) const {
  std::vector<Placed> places;
  for (size_t host = 0; host < hosts_.size() && ranks_[host] > 0; ++host) {
    places.push_back({hosts_[host].name, ranks_[host]});
  }
  return Start(places, true, command);
}

CommandLine Starter::Start(const std::vector<Placed>& places, bool mpi,
                           const CommandLine& command) const {
  CommandLine start = srun_ ? Srun(places, mpi) : Mpirun(places);
  // As one word, since mpirun splits at ":" and takes some options wherever they stand. The shell
  // also keeps a request for a checkpoint from killing a process that does not expect one.
  start.words.insert(start.words.end(), {"/bin/sh", "-c", "trap '' USR1; exec " + command.Text()});
  return start;
}

CommandLine Starter::Mpirun(const std::vector<Placed>& places) const {
  int64_t count = 0;
  Arguments hosts;
  for (const auto& [host, processes] : places) {
    count += processes;
    hosts.push_back(Format("{}:{}", host, processes));
  }
  // Unbound, because a rank is many threads; the ranks divide the cores among themselves.
  CommandLine start{
      {options_.mpirun, "-np", std::to_string(count), "--oversubscribe", "--bind-to", "none"}};
  Arguments& words = start.words;
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
  if (only_here() && !GetEnvironment("SLURM_JOB_NODELIST")) return start;
  words.insert(words.end(), {"--host", Join(hosts, ","), "--map-by", "slot"});
  for (const std::string& name : ForwardedVariables()) words.insert(words.end(), {"-x", name});
  // Each setting has one name in Open MPI 5, and another in 4.
  if (!options_.remote_shell.empty()) {
    start.environment["PRTE_MCA_plm_ssh_agent"] = options_.remote_shell;
    start.environment["OMPI_MCA_plm_rsh_agent"] = options_.remote_shell;
  }
  if (!options_.interface.empty()) {
    start.environment["PRTE_MCA_prte_if_include"] = options_.interface;
    start.environment["OMPI_MCA_oob_tcp_if_include"] = options_.interface;
  }
  if (GetEnvironment("SLURM_JOB_NODELIST")) start.environment["SLURM_OVERLAP"] = "1";
  return start;
}

CommandLine Starter::Srun(const std::vector<Placed>& places, bool mpi) const {
  Arguments tasks;
  for (const auto& [host, processes] : places) tasks.insert(tasks.end(), processes, host);
  const std::string kind = mpi ? GetEnvironment("SLURM_MPI_TYPE").value_or("pmix") : "none";
  // srun counts the nodes of the list itself, and newer ones refuse --nodes beside it.
  CommandLine start{{"srun", "--overlap", "--whole", "--cpu-bind=none", "--quiet",
                     "--kill-on-bad-exit", "--export=ALL", "--mpi=" + kind,
                     Format("--ntasks={}", tasks.size()), "--distribution=arbitrary",
                     "--nodelist=" + Join(tasks, ",")}};
  start.environment = {{"SLURM_NTASKS_PER_NODE", std::nullopt}};
  return start;
}

std::string Starter::Advice(size_t host) const {
  const std::string& name = hosts_[host].name;
  const std::string program = SiblingProgram("mqgnn");
  if (srun_)
    return Format("check that `srun --overlap -N1 -n1 -w {} {} --version` works", name, program);
  return Format(
      "check that `{} {} {} --version` works without a password, that Open MPI is at the same path "
      "there, and that no firewall is between the hosts",
      options_.remote_shell.empty() ? "ssh" : options_.remote_shell, name, program);
}

}  // namespace mqgnn
