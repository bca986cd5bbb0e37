#pragma once

#include <cstdint>
#include <optional>

#include "common/base/host.h"
#include "common/base/text.h"

namespace mqgnn {

// What a launcher's environment says about this process, before it has joined the job.

inline std::optional<int64_t> EnvironmentNumber(const char* name) {
  return ParseInteger(GetEnvironment(name).value_or(""));
}

// Nothing without a launcher.
inline std::optional<int64_t> RankFromEnvironment() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const auto rank = EnvironmentNumber(name)) return rank;
  }
  return std::nullopt;
}

// Whether all ranks are known to share this host, and the user has not chosen a transport.
inline bool NeedsNoNetwork() {
  if (!RankFromEnvironment()) return true;
  const auto size = EnvironmentNumber("OMPI_COMM_WORLD_SIZE");
  return size && size == EnvironmentNumber("OMPI_COMM_WORLD_LOCAL_SIZE") &&
         !GetEnvironment("OMPI_MCA_pml");
}

}  // namespace mqgnn
