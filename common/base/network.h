#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/descriptor.h"

namespace mqgnn {

struct NetworkInterface {
  std::string name;
  std::string address;
};

// These two take an address as the functions below give it.
inline bool IsIpv6(std::string_view address) { return address.find(':') != std::string_view::npos; }
inline bool IsLoopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1";
}

// Those of this host that are up, once for each address that is not link-local. IPv4 comes first.
std::vector<NetworkInterface> ListInterfaces();

// The address of the one called `name`, or an InputError that lists those of `host`.
std::string AddressOn(const std::string& name, const std::vector<NetworkInterface>& interfaces,
                      const std::string& host);

// The addresses of a host's name or number, IPv4 first; none if it is unknown.
std::vector<std::string> Resolve(const std::string& host);

// Whether a host or an interface is to be reached over IPv6, for want of IPv4. One that is not
// known yet is taken to be like this host.
bool NeedsIpv6(const std::string& name);

// A TCP socket that listens, or none, with the cause in errno. The host * stands for all addresses
// of both kinds.
Descriptor ListenOn(const std::string& host, int port);
int PortOf(const Descriptor& listener);

// What the kernel knows of a connection, also one that a library owns.
struct TcpState {
  int64_t received = 0;      // Bytes so far.
  int64_t acknowledged = 0;  // Bytes that the peer's kernel has taken.
  bool retransmitting = false;
};

// Nothing unless `descriptor` is a TCP socket.
std::optional<TcpState> TcpStateOf(int descriptor);

// The IP address at the other end of a connection, or "this host".
std::string PeerOf(int descriptor);

// Whether the other end of a connection is on this host, and belongs to this user or to root.
bool IsFromOwnUser(int descriptor);

// Whether a TCP connection of this process is waiting for a host that does not answer.
bool IsRetransmitting();

}  // namespace mqgnn
