#include "launcher/launch_options.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/text_decoder.h"

namespace mqgnn {

void LaunchOptions::Declare(Options& options) {
  options.AutoInteger("--servers", servers, 0, 1024,
                      "Graph servers, which share the parts; auto is one on each host");
  options.AutoInteger("--trainers", trainers, 1, 65536, "Ranks; auto is one for each slot");
  options.Text("--dataset", "DIR", dataset, "What to serve to a program after --");
  options.Text("--hosts", "HOST[:SLOTS],...", hosts,
               "Where to run (default: the Slurm allocation, or else this host)");
  options.Text("--hostfile", "FILE", hostfile,
               "Where to run, with one HOST [slots=N] on each line");
  options.Text("--interface", "NAME", interface,
               "The network of the servers, MPI and NCCL, such as eth1");
  options.Text("--send-parts", "DIR", send_parts,
               "Copy each server's parts from the dataset here into DIR on its host. They stay "
               "there, and the next job sends only what is missing or damaged");
  options.Integer("--port", port, 1, 65535,
                  "The port of each host's first server, for a firewall; MPI still picks its own "
                  "(default: any that is free)");
  options.Integer(
      "--max-restarts", max_restarts, 0, 1'000'000,
      "How often to start a failed job again, after a pause that doubles from 1 s to 30 s; train "
      "and embed go on from their checkpoint, and are not restarted after bad input");
  options.Choice("--starter", starter, {"auto", "mpirun", "srun"},
                 "What starts processes; auto is srun where Slurm has PMIx and several hosts");
  options.Text("--mpirun", "PROGRAM", mpirun, "Open MPI's launcher");
  options.Text("--remote-shell", "PROGRAM", remote_shell, "What mpirun uses in place of ssh");
  options.Number("--start-timeout", start_timeout, 0.1, 1e6, "Seconds for each host to report");
  options.Flag("--insecure", insecure, "Use no keys: anyone on the network can read the graph");
  options.Flag("--dry-run", dry_run, "Print the commands, and start nothing");
  options.KeepRest(job);
}

void LaunchOptions::Validate() const {
  if (job.empty() ||
      (foreign() ? job.size() == 1 : !trains() && job[0] != "predict" && job[0] != "evaluate")) {
    throw InputError(
        "say what to launch: train, embed, predict, evaluate, or a program after `--`");
  }
  for (const std::string& word : foreign() ? Arguments{dataset} : job) {
    if (!IsUtf8(word))
      throw InputError("{} is not UTF-8, which a launch needs; rename it, or use a link to it",
                       word);
  }
  if (!hosts.empty() && !hostfile.empty()) throw InputError("pass --hosts or --hostfile, not both");
  if (!send_parts.empty() && !serves()) throw InputError("--send-parts needs servers to send to");
  if (foreign()) {
    if (serves() && dataset.empty()) {
      throw InputError("name the dataset to serve with --dataset, or pass --servers 0");
    }
    return;
  }
  if (!dataset.empty()) {
    throw InputError("--dataset is for a program after `--`; {} names its own graph", job[0]);
  }
  for (const std::string& word : job) {
    const std::string name = word.substr(0, word.find('='));
    for (const char* own : {"--servers", "--trainers", "--hosts", "--hostfile", "--interface",
                            "--send-parts", "--max-restarts", "--dry-run"}) {
      if (name == own)
        throw InputError("{} is an option of launch, so it goes before {}", own, job[0]);
    }
  }
}

}  // namespace mqgnn
