#include "trainer/run/resuming.h"

#include "common/base/error.h"
#include "common/base/log.h"

namespace mqgnn {

void RequireSameDataset(const Path& file, const std::string& saved, const std::string& now,
                        std::string_view learned) {
  if (saved == now) return;
  throw InputError(
      "{} is of another graph, or other features or splits; to take only its {}, use --init-from",
      file.string(), learned);
}

void LogResuming(const Path& file, int64_t step, const std::map<std::string, std::string>& saved,
                 const std::map<std::string, std::string>& now) {
  std::vector<std::string> changes;
  for (const auto& [name, before] : saved) {
    if (name == "epochs" || name == "steps" || name == "checkpoint-every") continue;
    if (const auto found = now.find(name); found != now.end() && found->second != before)
      changes.push_back(Format("{} from {} to {}", name, before, found->second));
  }
  if (!changes.empty()) LogWarning("resuming with other settings: {}", Join(changes, "; "));
  LogInfo("resuming after step {}, from {}", step, file.string());
}

}  // namespace mqgnn
