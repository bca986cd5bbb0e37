#pragma once

#include "common/base/files.h"
#include "partition/input_graph.h"

namespace mqgnn {

inline constexpr std::string_view kFileColumn = "file";

// Beside each column of paths, adds one with the bytes of those files, which lie below `root`.
void StoreFiles(const Path& root, InputGraph& graph);

}  // namespace mqgnn
