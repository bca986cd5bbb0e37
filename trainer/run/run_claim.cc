#include "trainer/run/run_claim.h"

#include <algorithm>

#include "common/base/log.h"
#include "common/base/text.h"

namespace mqgnn {

RunClaim::RunClaim(Options& options, const JobOptions& job, RunOptions& run, bool silent)
    : options_(options),
      output_(run.output),
      launch_line_(job.launch_id.empty() ? "" : "# Begun by launch " + job.launch_id) {
  // Before any wait for servers. Only rank 0, which is not silent, writes the folder.
  if (!silent && !job.other_rank) {
    run.resume |= !launch_line_.empty() && RunFolder::HasConfigLine(output_, launch_line_);
    RunFolder::Check(output_, run.overwrite || run.resume);
  }
  replaces_ = run.overwrite || run.resume;
}

void RunClaim::InheritSettings(Communicator& comm) {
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
  if (!std::ranges::all_of(saved,
                           [&](const auto& each) { return options_.Find(each.first) != nullptr; }))
    return;
  // A run with checkpoints of version 2 had one decay for all weights.
  if (saved.contains("embeddings") && saved.contains("weight-decay"))
    saved.try_emplace("embedding-decay", saved["weight-decay"]);
  // Each of these two says anew what the other said.
  for (const auto& [one, other] : {std::pair("epochs", "steps"), std::pair("sync", "staleness")}) {
    if (options_.Given(one)) saved.erase(other);
    if (options_.Given(other)) saved.erase(one);
  }
  for (const auto& [key, text] : saved) {
    if (options_.Find(key)->scope != Options::Scope::kRank) options_.Inherit(key, text, output_);
  }
}

RunFolder* RunClaim::Folder(const Communicator& comm) {
  if (comm.rank() == 0 && !folder_)
    folder_.emplace(output_, replaces_,
                    launch_line_ + (launch_line_.empty() ? "" : "\n") + options_.ToToml());
  return folder_ ? &*folder_ : nullptr;
}

void RunClaim::RequireSameSettings(Communicator& comm) const {
  std::vector<std::string> own;
  for (const auto& [name, value] : options_.Shared()) own.push_back(Format("{} {}", name, value));
  const std::vector<std::string> settings = GatherStrings(comm, Join(own, ", "));
  for (int rank = 1; rank < comm.size(); ++rank) {
    if (settings[rank] != settings[0]) {
      throw InputError("the ranks were given different settings\n  rank 0: {}\n  rank {}: {}",
                       settings[0], rank, settings[rank]);
    }
  }
}

void RunClaim::Resume(const Path& file, RunState& saved, const RunState& fresh,
                      std::string_view learned) {
  if (saved.dataset != fresh.dataset) {
    throw InputError(
        "{} is of another graph, or other features, labels or splits; to take only its {}, use "
        "--init-from",
        file.string(), learned);
  }
  std::vector<std::string> changes;
  for (const Options::Option& option : options_.all()) {
    const std::string name = Options::KeyOf(option);
    const auto before = saved.settings.find(name);
    const auto now = fresh.settings.find(name);
    if (before == saved.settings.end() || now == fresh.settings.end() || *before == *now) continue;
    if (option.scope == Options::Scope::kRun) {
      throw InputError("{} was made with --{} {}, which {}; pass that, or use --init-from",
                       file.string(), name, before->second.empty() ? "left out" : before->second,
                       option.why_fixed);
    }
    if (option.given && !option.inherited && name != "epochs" && name != "steps" &&
        name != "checkpoint-every")
      changes.push_back(Format("{} from {} to {}", name, before->second, now->second));
  }
  if (!changes.empty()) LogWarning("resuming with other settings: {}", Join(changes, "; "));
  LogInfo("resuming after step {}, from {}", saved.step, file.string());
  saved.settings = fresh.settings;
  folder_.value().ContinueFrom(saved.step, saved.metrics_bytes);
}

}  // namespace mqgnn
