#pragma once

#include <string>
#include <vector>

#include "launcher/hosts.h"
#include "launcher/launch_options.h"
#include "launcher/process.h"

namespace mqgnn {

// A launch's hosts, and the commands by which mpirun or srun starts something on them.
class Starter {
 public:
  Starter(const LaunchOptions& options, Supervisor& supervisor);

  // Rank 0 runs on the first, which is this host if that is among them.
  const std::vector<Host>& hosts() const { return hosts_; }
  bool IsHere(size_t host) const { return host == 0 && first_is_here_; }
  bool only_here() const { return hosts_.size() == 1 && first_is_here_; }
  bool uses_srun() const { return srun_; }
  const std::vector<int64_t>& ranks() const { return ranks_; }  // By host.

  // One process, as a job of its own, so that its end is not that of any other.
  CommandLine OnHost(size_t host, const CommandLine& command) const;

  CommandLine OnAllRanks(const CommandLine& command) const;

  // What to check when a host does not answer.
  std::string Advice(size_t host) const;

 private:
  struct Placed {
    std::string host;
    int64_t processes;
  };

  CommandLine Mpirun(const std::vector<Placed>& places) const;
  CommandLine Srun(const std::vector<Placed>& places, bool mpi) const;
  CommandLine Start(const std::vector<Placed>& places, bool mpi, const CommandLine& command) const;

  const LaunchOptions& options_;
  std::vector<Host> hosts_;
  std::vector<int64_t> ranks_;
  bool first_is_here_ = false;
  bool srun_ = false;
};

}  // namespace mqgnn
