#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mqgnn {

struct NetworkInterface {
  std::string name;
  std::string address;  // IPv4.
};

// Those of this host that are up.
std::vector<NetworkInterface> ListInterfaces();

// The address of the one called `name`, or an InputError that lists those of `host`.
std::string AddressOn(const std::string& name, const std::vector<NetworkInterface>& interfaces,
                      const std::string& host);

// The IPv4 addresses of a host name; none if it is unknown.
std::vector<std::string> Resolve(const std::string& host);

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
