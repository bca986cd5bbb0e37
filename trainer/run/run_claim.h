#pragma once

#include <functional>
#include <optional>

#include "trainer/job/job.h"
#include "trainer/run/run_folder.h"
#include "trainer/run/run_options.h"
#include "trainer/run/run_state.h"
#include "trainer/run/signal_watch.h"

namespace mqgnn {

// A command's claim on its run folder, which is made only once nothing else can refuse the job; and
// the settings that it shares with its other ranks, and with the run's earlier jobs.
class RunClaim {
 public:
  // Unless `silent`, checks at once that the folder may be written. Sets `run.resume` if the folder
  // was begun by an earlier attempt of the same launch. The references must outlive it. Make it
  // before any thread starts.
  RunClaim(Options& options, const JobOptions& job, RunOptions& run, bool silent);

  const Options& options() const { return options_; }
  SignalWatch& signals() { return signals_; }

  // A collective, for --resume: options that are not just a rank's own become as the folder's last
  // job had them, unless they were given.
  void InheritSettings(Communicator& comm);

  // A collective. Throws InputError unless all ranks have the same.
  void RequireSameSettings(Communicator& comm) const;

  // Null but on rank 0.
  RunFolder* Folder(const Communicator& comm);

  RunState FreshState(const Job& job) const {
    return {job.graph.info().identity(), options_.Shared()};
  }

  // Has the folder go on from a checkpoint `file`, in place of starting `fresh`, whose settings it
  // takes. Throws InputError if that is of another dataset, or has another value of a fixed option.
  // `learned` is what --init-from would take.
  void Resume(const Path& file, RunState& saved, const RunState& fresh, std::string_view learned);

 private:
  Options& options_;
  Path output_;
  std::string launch_line_;
  bool replaces_;
  std::optional<RunFolder> folder_;
  SignalWatch signals_;
};

}  // namespace mqgnn
