#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "common/base/input_stream.h"

namespace mqgnn {

// What any phase may keep in memory for each node. Edges, ids, text and features stay on disk.
inline constexpr int64_t kBytesPerNode = 80;

class Table;

// The memory and disk that reading users' files, and partitioning, may use.
struct Workspace {
  int64_t memory = int64_t{1} << 30;
  int64_t reserved = 0;  // The part of it that the program itself and its parsers take.
  Path folder;           // For what is spilled.
  StreamOptions stream;  // How users' files are opened.
  // Opens Parquet and Arrow. Only the fuzzer links that library itself.
  std::unique_ptr<Table> (*open_arrow)(const std::string& source, const std::vector<Path>& files,
                                       const Workspace& workspace) = nullptr;

  // Also sets the number of threads, as each needs memory.
  static Workspace Within(int64_t memory, int64_t threads, Path folder, StreamOptions stream);

  // What is left for buffers beside that many nodes. Throws, naming a --memory that would do, if it
  // is less than `needed`, or than the least that any phase needs.
  int64_t Spare(int64_t nodes, int64_t needed = 0, std::string_view purpose = "") const;
};

// Throws, with both figures and the `remedy`, if the disk of `folder` has less free.
void RequireDiskSpace(const Path& folder, int64_t bytes, std::string_view remedy);
int64_t FreeDiskSpace(const Path& folder);

}  // namespace mqgnn
