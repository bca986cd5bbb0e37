#include "trainer/run/checkpoint_folder.h"

#include "common/base/log.h"
#include "common/base/staged_output.h"
#include "common/base/text.h"
#include "trainer/run/tensor_file.h"

namespace mqgnn {
namespace {

constexpr int kKept = 2;
constexpr std::string_view kPrefix = "step-";

std::string NameOf(int64_t step) { return Format("{}{:09}.safetensors", kPrefix, step); }

// The step whose checkpoint, with `before` and `after` it, has this name.
std::optional<int64_t> StepIn(const std::string& name, std::string_view before,
                              std::string_view after) {
  const size_t first = std::min(before.size() + kPrefix.size(), name.size());
  const std::optional<int64_t> step =
      ParseInteger(name.substr(first, name.find('.', first) - first));
  return step && name == Format("{}{}{}", before, NameOf(*step), after) ? step : std::nullopt;
}

}  // namespace

std::map<int64_t, Path, std::greater<>> CheckpointFolder::List() const {
  std::map<int64_t, Path, std::greater<>> files;
  if (!std::filesystem::is_directory(folder_)) return files;
  for (const Path& file : std::filesystem::directory_iterator(folder_)) {
    if (const std::optional<int64_t> step = StepIn(file.filename(), "", "")) files[*step] = file;
  }
  return files;
}

std::optional<Path> CheckpointFolder::OpenNewest(const FileUse& open) const {
  std::vector<std::string> problems;
  for (const auto& [step, listed] : List()) {
    Path file = ShownPath(listed);
    try {
      open(file);
      for (const std::string& problem : problems)
        LogWarning("{}; going back to step {}", problem, step);
      return file;
    } catch (const LaterFormatError&) {
      throw;
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    }
  }
  if (problems.empty()) return std::nullopt;
  throw InputError("{}; no whole checkpoint is left, so start again with --overwrite",
                   Join(problems, "; "));
}

void CheckpointFolder::Save(int64_t step, const FileUse& write) const {
  MakeFolders(folder_);
  // A job that was killed while writing leaves a draft, whose name may never come up again.
  for (const Path& draft : std::filesystem::directory_iterator(folder_)) {
    if (StepIn(draft.filename(), ".", ".partial")) std::filesystem::remove_all(draft);
  }
  StagedOutput staged(folder_ / NameOf(step));
  write(staged.path());
  const Path model = folder_.parent_path() / kModelFile;
  staged.Commit(std::filesystem::exists(model) ? model : folder_.parent_path() / kEarlierModelFile);
  for (int newer = 0; const auto& [saved, file] : List()) {
    if (newer++ >= kKept) std::filesystem::remove(file);
  }
}

void CheckpointFolder::RemoveAfter(int64_t step) const {
  for (const auto& [later, file] : List()) {
    if (later > step) std::filesystem::remove(file);
  }
}

}  // namespace mqgnn
