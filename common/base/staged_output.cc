#include "common/base/staged_output.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <random>

#include "common/base/error.h"
#include "common/base/watched_file.h"

namespace mqgnn {
namespace {

namespace fs = std::filesystem;

// Best effort: some file systems cannot sync a folder.
void SyncFolder(const Path& folder) {
  const Descriptor handle(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (handle) fsync(handle.get());
}

bool IsMountPoint(const Path& path) {
  FILE* mounts = setmntent("/proc/self/mounts", "re");
  if (mounts == nullptr) return false;
  mntent entry{};
  std::array<char, 8192> text{};
  bool found = false;
  while (!found && getmntent_r(mounts, &entry, text.data(), text.size()) != nullptr)
    found = path == entry.mnt_dir;
  endmntent(mounts);
  return found;
}

// If the group cannot be kept, its rights do not pass to another.
void CopyRights(const Path& from, const Path& to) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  struct stat old{};
  if (stat(from.c_str(), &old) != 0) return;
  const bool grouped =
      chown(to.c_str(), old.st_uid, old.st_gid) == 0 || chown(to.c_str(), -1, old.st_gid) == 0;
  std::vector<char> list(1 << 16);
  if (const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size()); size > 0)
    setxattr(to.c_str(), kAccessList, list.data(), size, 0);
  chmod(to.c_str(),
        (old.st_mode & (grouped ? 07777 : 0707)) | (S_ISDIR(old.st_mode) ? S_IRWXU : 0));
}

// What has no namesake in the earlier result takes after the most private of its kind there.
void KeepRights(const Path& earlier, const Path& draft) {
  CopyRights(earlier, draft);
  if (!fs::is_directory(earlier) || !fs::is_directory(draft)) return;
  std::array<Path, 2> most_private;  // Of files, and of folders.
  for (const auto& entry : fs::recursive_directory_iterator(earlier)) {
    Path& known = most_private[entry.is_directory() ? 1 : 0];
    if (known.empty() || entry.status().permissions() < fs::status(known).permissions())
      known = entry;
  }
  for (const auto& entry : fs::recursive_directory_iterator(draft)) {
    const Path namesake = earlier / entry.path().lexically_relative(draft);
    const Path& other = most_private[entry.is_directory() ? 1 : 0];
    CopyRights(fs::exists(namesake) ? namesake : other, entry);
  }
}

}  // namespace

StagedOutput::StagedOutput(const Path& target) : target_(fs::absolute(target)) {
  const Path name = target_.filename();
  if (name.empty() || name == "." || name == ".." || fs::is_symlink(target_))
    target_ = fs::weakly_canonical(target_);
  if (!target_.has_filename()) target_ = target_.parent_path();
  MakeFolders(target_.parent_path());
  folder_ = Descriptor(open(target_.parent_path().c_str(), O_PATH | O_CLOEXEC));
  if (!folder_) throw InputError("cannot reach {}: {}", target.string(), LastSystemError());
  target_ = PathThrough(folder_) / target_.filename();
  if (fs::is_symlink(target_))
    throw InputError("{} is a link to nothing; remove it, or name its target", target.string());
  if (fs::exists(target_) && IsMountPoint(ShownPath(target_))) {
    throw InputError(
        "{} is a mount point, which cannot be replaced whole; choose a name inside a mounted "
        "folder",
        target.string());
  }
  staging_ = target_.parent_path() / ("." + target_.filename().string() + ".partial");
  MakeFolders(staging_);
  lock_ = TryLock(staging_);
  if (!lock_) throw InputError("another process is writing {}", ShownPath(target).string());
  std::error_code has_no_modes;
  fs::permissions(staging_, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                  has_no_modes);
  fs::remove_all(path());
}

StagedOutput::~StagedOutput() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void StagedOutput::Commit(const Path& like) try {
  StopIfWatchedFileChanged();
  KeepRights(fs::exists(target_) ? target_ : like, path());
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
} catch (const fs::filesystem_error& error) {
  throw Error("cannot write {}: {}", ShownPath(target_).string(), error.code().message());
}

void WriteFileAtomically(const Path& path, std::string_view content, const Path& like) {
  StagedOutput output(path);
  FileWriter writer(output.path());
  writer.Write(content);
  writer.Sync();
  output.Commit(like);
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
    const std::string inside =
        entry.path().lexically_relative(folder).string() + (entry.is_directory() ? "/" : "");
    const auto matches = [&](const char* pattern) {
      return fnmatch(pattern, inside.c_str(), FNM_PATHNAME | FNM_EXTMATCH) == 0;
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
