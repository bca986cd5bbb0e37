#pragma once

#include <map>
#include <string>

#include "common/base/files.h"

// What `train` and `embed` check and say when they go on from a checkpoint `file`.
namespace mqgnn {

// Throws InputError unless the identities are equal. `learned` is what --init-from would take.
void RequireSameDataset(const Path& file, const std::string& saved, const std::string& now,
                        std::string_view learned);

// With a warning of the settings that change the result from there on.
void LogResuming(const Path& file, int64_t step, const std::map<std::string, std::string>& saved,
                 const std::map<std::string, std::string>& now);

}  // namespace mqgnn
