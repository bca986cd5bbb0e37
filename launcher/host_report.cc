#include "launcher/host_report.h"

#include <nlohmann/json.hpp>

namespace mqgnn {
namespace {

constexpr std::string_view kMark = "mqgnn-host-report ";

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NetworkInterface, name, address)
// With defaults, so that another version's report can still show its version.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(HostReport, version, failure, users_fault, hostname,
                                                folder, cores, interfaces, taken_ports, key, graph,
                                                no_verify, no_dataset, fingerprint, num_parts,
                                                parts)

std::string HostReport::ToLine() const {
  return std::string(kMark) +
         nlohmann::json(*this).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::optional<HostReport> HostReport::FindIn(const std::string& output) {
  const size_t start = output.find(kMark);
  const size_t end = output.find('\n', start);
  if (end == std::string::npos) return std::nullopt;
  return nlohmann::json::parse(output.substr(start, end - start).substr(kMark.size()));
}

}  // namespace mqgnn
