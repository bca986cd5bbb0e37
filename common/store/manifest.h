#pragma once

#include <string>
#include <string_view>

#include "common/graph/graph_info.h"

namespace mqgnn {

inline constexpr int kDatasetFormatVersion = 2;

// A digest of all of `info` but its own fingerprint. Equal datasets have equal fingerprints.
std::string Fingerprint(const GraphInfo& info);

std::string EncodeManifest(const GraphInfo& info);

// Throws InputError, naming `origin`, for a damaged manifest or one from a later version.
GraphInfo DecodeManifest(std::string_view text, const std::string& origin);

}  // namespace mqgnn
