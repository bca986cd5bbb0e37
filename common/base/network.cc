#include "common/base/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netdb.h>

#include <array>
#include <filesystem>

#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

std::string Dotted(const sockaddr* address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, text.data(),
            text.size());
  return text.data();
}

}  // namespace

std::vector<NetworkInterface> ListInterfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw Error("cannot list the networks: {}", LastSystemError());
  std::vector<NetworkInterface> found;
  for (const ifaddrs* it = first; it != nullptr; it = it->ifa_next) {
    if (it->ifa_addr != nullptr && it->ifa_addr->sa_family == AF_INET &&
        (it->ifa_flags & IFF_UP) != 0) {
      found.push_back({it->ifa_name, Dotted(it->ifa_addr)});
    }
  }
  freeifaddrs(first);
  return found;
}

std::string AddressOn(const std::string& name, const std::vector<NetworkInterface>& interfaces,
                      const std::string& host) {
  std::vector<std::string> others;
  for (const NetworkInterface& interface : interfaces) {
    if (interface.name == name) return interface.address;
    others.push_back(Format("{} ({})", interface.name, interface.address));
  }
  throw InputError("{} has no interface {} with an IPv4 address; it has {}", host, name,
                   Join(others, ", "));
}

std::vector<std::string> Resolve(const std::string& host) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &first) != 0) return {};
  std::vector<std::string> addresses;
  for (const addrinfo* it = first; it != nullptr; it = it->ai_next) {
    addresses.push_back(Dotted(it->ai_addr));
  }
  freeaddrinfo(first);
  return addresses;
}

std::optional<TcpState> TcpStateOf(int descriptor) {
  tcp_info info{};
  socklen_t size = sizeof(info);
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return std::nullopt;
  return TcpState{.received = static_cast<int64_t>(info.tcpi_bytes_received),
                  .acknowledged = static_cast<int64_t>(info.tcpi_bytes_acked),
                  .retransmitting = info.tcpi_retransmits > 0};
}

std::string PeerOf(int descriptor) {
  sockaddr_storage storage{};
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  std::array<char, NI_MAXHOST> text{};
  const bool known =
      getpeername(descriptor, peer, &size) == 0 && peer->sa_family != AF_UNIX &&
      getnameinfo(peer, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0;
  return known ? text.data() : "this host";
}

bool IsRetransmitting() {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int64_t descriptor = ParseInteger(entry.path().filename().string()).value_or(-1);
    if (TcpStateOf(static_cast<int>(descriptor)).value_or(TcpState{}).retransmitting) return true;
  }
  return false;
}

}  // namespace mqgnn
