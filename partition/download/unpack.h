#pragma once

#include <string>

#include "common/base/files.h"

namespace mqgnn {

std::string Sha256Of(const Path& file);  // In hexadecimal.

// Unpacks what a zip file has in its only top folder into a new `folder`, checking each CRC.
// Refuses links, and names that lead elsewhere, before it writes anything.
void UnpackFolder(const Path& zip, const Path& folder, int64_t most_expansion);

}  // namespace mqgnn
