#pragma once

#include <cstddef>
#include <span>

#include "common/base/files.h"

// A file without a name, which ends with the process, however that ends. Failures name its folder.
namespace mqgnn {

Descriptor OpenScratchFile(const Path& folder);

void WriteScratchFile(const Descriptor& file, const Path& folder, int64_t offset,
                      std::span<const std::byte> bytes);

// What lies past its end reads as zeros.
void ReadScratchFile(const Descriptor& file, const Path& folder, int64_t offset,
                     std::span<std::byte> out);

}  // namespace mqgnn
