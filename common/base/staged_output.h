#pragma once

#include <string_view>

#include "common/base/files.h"

namespace mqgnn {

// Makes a file or folder appear whole or not at all: write it at path(), sync its files, Commit().
// Without a commit the draft is removed, by the destructor or, after a kill, by the next attempt.
// All of that happens in the target's folder, even if that is renamed meanwhile.
class StagedOutput {
 public:
  // Throws if another process is writing the same target, or if that cannot be replaced.
  explicit StagedOutput(const Path& target);
  StagedOutput(const StagedOutput&) = delete;
  StagedOutput& operator=(const StagedOutput&) = delete;
  ~StagedOutput();

  // Shows before a long computation that the target can be written, and leaves nothing behind.
  static void Probe(const Path& target) { const StagedOutput trial(target); }

  Path path() const { return staging_ / "new"; }

  // Replaces whatever is at the target, so check that just before. The result gets its owner and
  // permissions, or with nothing there, those of `like`.
  void Commit(const Path& like = {});

 private:
  Descriptor folder_;
  Path target_;
  Path staging_;
  Descriptor lock_;
};

void WriteFileAtomically(const Path& path, std::string_view content, const Path& like = {});

// Makes a file appear whole, unless one is there: then it returns false. Many processes may try at
// once. Meanwhile a draft lies beside it, whose name is a dot, the file's name and a suffix.
bool WriteFileIfAbsent(const Path& path, std::string_view content, int mode = 0666);

// Throws unless `folder` may receive a result: it is absent or empty, or `overwrite` is set and it
// `is_result`, an earlier one of this `kind`. So a mistyped path never costs the user other files.
void CheckOutputFolder(const Path& folder, bool overwrite, bool is_result, std::string_view kind);

// Throws if replacing `folder` would delete anything whose relative path matches no shell pattern.
// The path of a folder ends with a slash.
void CheckHoldsOnly(const Path& folder, std::initializer_list<const char*> patterns);

}  // namespace mqgnn
