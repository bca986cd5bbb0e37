#pragma once

#include <map>

#include "common/comm/communicator.h"
#include "trainer/job/job_options.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {

// A command's claim on its run folder, which is made only once nothing else can refuse the job.
class RunClaim {
 public:
  // Unless `silent`, checks at once that the folder may be written. Sets `resume` if the folder was
  // begun by an earlier attempt of the same launch.
  RunClaim(const JobOptions& job, Path output, bool overwrite, bool& resume, bool silent);

  // A collective, for --resume: the options behind these `settings` become as the folder's last
  // job had them, unless they were given. So do the few others that shape a run.
  void InheritSettings(Communicator& comm, std::map<std::string, std::string> settings,
                       Options& options) const;

  // Null but on rank 0.
  RunFolder* Folder(const Communicator& comm, const Options& options);

 private:
  Path output_;
  std::string launch_line_;
  bool replaces_;
  std::optional<RunFolder> folder_;
};

// A collective. Throws InputError unless all ranks have these.
void RequireSameSettings(Communicator& comm, const std::map<std::string, std::string>& by_option);

}  // namespace mqgnn
