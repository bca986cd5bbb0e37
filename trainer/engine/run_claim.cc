#include "trainer/engine/run_claim.h"

#include <algorithm>

#include "common/base/text.h"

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

void RunClaim::InheritSettings(Communicator& comm, std::map<std::string, std::string> settings,
                               Options& options) const {
  std::string packed;
  for (const ConfigEntry& entry :
       comm.rank() == 0 ? RunFolder::SettingsOf(output_) : std::vector<ConfigEntry>())
    packed += Format("{}={}\n", entry.key, entry.value);
  std::map<std::string, std::string> saved;
  for (const std::string& line : SplitText(BroadcastString(comm, std::move(packed)), '\n')) {
    if (const size_t equals = line.find('='); equals != std::string::npos)
      saved[line.substr(0, equals)] = line.substr(equals + 1);
  }
  // It is the run of another command, which its checkpoints will say.
  if (!std::ranges::all_of(saved, [&](const auto& each) { return options.Has(each.first); }))
    return;
  // A run with checkpoints of version 2 had one decay for all weights.
  if (saved.contains("weight-decay")) saved.try_emplace("embedding-decay", saved["weight-decay"]);
  // Each of these two says anew what the other said.
  for (const auto& [one, other] : {std::pair("epochs", "steps"), std::pair("sync", "staleness")}) {
    if (options.Given(one)) saved.erase(other);
    if (options.Given(other)) saved.erase(one);
  }
  for (const char* key : {"sync", "init-from", "checkpoint-seconds"}) settings[key];
  // In `train`, it decides how embeddings are updated.
  if (settings.contains("embeddings")) settings["table-memory"];
  for (const auto& [key, now] : settings) {
    if (saved.contains(key)) options.Inherit(key, saved[key], output_);
  }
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
