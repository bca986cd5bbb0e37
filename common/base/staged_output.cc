#include "common/base/staged_output.h"

#include <fcntl.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstdio>
#include <random>

#include "common/base/error.h"

namespace mqgnn {
namespace {

namespace fs = std::filesystem;

// Best effort: some file systems cannot sync a folder.
void SyncFolder(const Path& folder) {
  const Descriptor handle(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (handle) fsync(handle.get());
}

}  // namespace

StagedOutput::StagedOutput(const Path& target)
    : target_(fs::weakly_canonical(fs::absolute(target))) {
  if (!target_.has_filename()) target_ = target_.parent_path();
  staging_ = target_.parent_path() / ("." + target_.filename().string() + ".partial");
  MakeFolders(target_.parent_path());
  MakeFolders(staging_);
  lock_ = TryLock(staging_);
  if (!lock_) throw InputError("another process is writing {}", target.string());
  fs::remove_all(path());
}

StagedOutput::~StagedOutput() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void StagedOutput::Commit() {
  if (fs::is_directory(path())) {
    for (const auto& entry : fs::recursive_directory_iterator(path())) {
      if (entry.is_directory()) SyncFolder(entry.path());
    }
    SyncFolder(path());
  }
  if (!fs::is_directory(target_) || fs::is_empty(target_)) {
    fs::rename(path(), target_);
  } else if (renameat2(AT_FDCWD, path().c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) != 0) {
    // No atomic exchange here. A crash in between leaves the earlier result under this name.
    const Path earlier = Format("{}.replaced-{}", target_.string(), getpid());
    fs::rename(target_, earlier);
    fs::rename(path(), target_);
    fs::remove_all(earlier);
  }
  SyncFolder(target_.parent_path());
}

void WriteFileAtomically(const Path& path, std::string_view content) {
  StagedOutput output(path);
  FileWriter writer(output.path());
  writer.Write(content);
  writer.Sync();
  output.Commit();
}

bool WriteFileIfAbsent(const Path& path, std::string_view content, int mode) {
  const Path draft =
      path.parent_path() / Format(".{}.{:x}", path.filename().string(), std::random_device()());
  if (!Descriptor(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode))) {
    throw InputError("cannot create {}: {}", path.string(), LastSystemError());
  }
  const std::shared_ptr<void> at_exit(nullptr, [&](void*) { unlink(draft.c_str()); });
  FileWriter writer(draft);
  writer.Write(content);
  writer.Sync();
  if (link(draft.c_str(), path.c_str()) == 0) return true;  // Unlike a rename, it replaces nothing.
  if (errno == EEXIST || fs::exists(path)) return false;
  fs::rename(draft, path);  // This file system has no hard links.
  return true;
}

void CheckHoldsOnly(const Path& folder, std::initializer_list<const char*> patterns) {
  if (!fs::is_directory(folder)) return;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    const Path inside = entry.path().lexically_relative(folder);
    const auto matches = [&](const char* pattern) {
      return fnmatch(pattern, inside.c_str(), FNM_PATHNAME) == 0;
    };
    if (std::ranges::none_of(patterns, matches)) {
      throw InputError(
          "replacing {} would also delete {}; move that away, or choose another folder",
          folder.string(), entry.path().string());
    }
  }
}

void CheckOutputFolder(const Path& folder, bool overwrite, bool is_result, std::string_view kind) {
  if (!fs::exists(folder) || (fs::is_directory(folder) && fs::is_empty(folder))) return;
  if (!is_result) {
    throw InputError("{} exists and is not {}; choose a new or empty folder", folder.string(),
                     kind);
  }
  if (!overwrite) {
    throw InputError("{} already holds {}; choose another folder or pass --overwrite",
                     folder.string(), kind);
  }
}

}  // namespace mqgnn
