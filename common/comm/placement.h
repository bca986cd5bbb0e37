#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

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

// The variables that keep MPI, Gloo and NCCL to one network interface. UCX and libfabric may stand
// for RDMA devices too, so there the user's own choice wins. One without a value is to be unset.
inline std::map<std::string, std::optional<std::string>> InterfaceSettings(
    const std::string& name) {
  return {{"OMPI_MCA_btl_tcp_if_include", name},
          {"OMPI_MCA_btl_tcp_if_exclude", std::nullopt},  // Open MPI refuses both at once.
          {"GLOO_SOCKET_IFNAME", name},
          {"NCCL_SOCKET_IFNAME", "=" + name},
          {"UCX_NET_DEVICES", GetEnvironment("UCX_NET_DEVICES").value_or(name)},
          {"FI_TCP_IFACE", GetEnvironment("FI_TCP_IFACE").value_or(name)}};
}

}  // namespace mqgnn
