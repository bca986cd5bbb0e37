#include "trainer/engine/run_claim.h"

namespace mqgnn {

RunClaim::RunClaim(const JobOptions& job, Path output, bool overwrite, bool& resume, bool silent)
    : output_(std::move(output)),
      launch_line_(job.launch_id.empty() ? "" : "# Begun by launch " + job.launch_id) {
  // Before any wait for servers. Only rank 0, which is not silent, writes the folder.
  if (!silent && !job.other_rank) {
    resume |= !launch_line_.empty() && RunFolder::HasConfigLine(output_, launch_line_);
    RunFolder::Check(output_, overwrite || resume);
  }
  replaces_ = overwrite || resume;
}

RunFolder* RunClaim::Folder(const Communicator& comm, const Options& options) {
  if (comm.rank() == 0 && !folder_)
    folder_.emplace(output_, replaces_,
                    launch_line_ + (launch_line_.empty() ? "" : "\n") + options.ToToml());
  return folder_ ? &*folder_ : nullptr;
}

void RequireSameSettings(Communicator& comm, const std::map<std::string, std::string>& by_option) {
  std::vector<std::string> own;
  own.reserve(by_option.size());
  for (const auto& [name, value] : by_option) own.push_back(Format("{} {}", name, value));
  const std::vector<std::string> settings = GatherStrings(comm, Join(own, ", "));
  for (int rank = 1; rank < comm.size(); ++rank) {
    if (settings[rank] != settings[0]) {
      throw InputError("the ranks were given different settings\n  rank 0: {}\n  rank {}: {}",
                       settings[0], rank, settings[rank]);
    }
  }
}

}  // namespace mqgnn
