#pragma once

#include <functional>
#include <map>
#include <optional>

#include "common/base/files.h"

namespace mqgnn {

inline constexpr std::string_view kModelFile = "model.safetensors";
inline constexpr std::string_view kEarlierModelFile = "model.earlier.safetensors";

// A run's `checkpoints` folder, for the job that has locked the run. Only files with our names are
// ever touched.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(const Path& run) : folder_(run / "checkpoints") {}

  // The newest on which `open` throws no InputError, with a warning for each newer one. Nothing if
  // there is no file; an InputError if all are damaged, or one is from a later release.
  using FileUse = std::function<void(const Path&)>;
  std::optional<Path> OpenNewest(const FileUse& open) const;

  // Atomically, and as private as the run's model. The one before stays, to fall back on. `write`
  // must also sync the file.
  void Save(int64_t step, const FileUse& write) const;
  void RemoveAfter(int64_t step) const;

 private:
  std::map<int64_t, Path, std::greater<>> List() const;  // By step.

  Path folder_;
};

}  // namespace mqgnn
