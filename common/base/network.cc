#include "common/base/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <functional>
#include <memory>

#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

// An IPv4 client of a socket for both kinds is shown as IPv4.
std::string NumberOf(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
              text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  const std::string number = text.data();
  return number.starts_with("::ffff:") ? number.substr(7) : number;
}

std::shared_ptr<addrinfo> LookUp(const std::string& host, int port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  const std::string bare = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  addrinfo* first = nullptr;
  if (getaddrinfo(bare.c_str(), std::to_string(port).c_str(), &hints, &first) != 0) return nullptr;
  return {first, freeaddrinfo};
}

void CopyEnd(const sockaddr_storage& end, __be16& port, void* address) {
  const auto& four = reinterpret_cast<const sockaddr_in&>(end);
  const auto& six = reinterpret_cast<const sockaddr_in6&>(end);
  port = four.sin_port;  // It has the same place in both.
  end.ss_family == AF_INET ? std::memcpy(address, &four.sin_addr, sizeof(four.sin_addr))
                           : std::memcpy(address, &six.sin6_addr, sizeof(six.sin6_addr));
}

// Asks the kernel about the socket with those ends. One that has been closed has no owner.
std::optional<uid_t> OwnerOfTcpSocket(const sockaddr_storage& from, const sockaddr_storage& to) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{};
  question.header = {.nlmsg_len = sizeof(question),
                     .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                     .nlmsg_flags = NLM_F_REQUEST};
  question.body.sdiag_family = from.ss_family;
  question.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = question.body.id;
  CopyEnd(from, id.idiag_sport, id.idiag_src);
  CopyEnd(to, id.idiag_dport, id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const bool found = send(kernel.get(), &question, sizeof(question), 0) > 0 &&
                     recv(kernel.get(), &answer, sizeof(answer), MSG_DONTWAIT) > 0 &&
                     answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                     answer.body.idiag_inode != 0 && answer.body.id.idiag_dport == id.idiag_dport;
  return found ? std::optional(answer.body.idiag_uid) : std::nullopt;
}

}  // namespace

std::vector<NetworkInterface> ListInterfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw Error("cannot list the networks: {}", LastSystemError());
  std::vector<NetworkInterface> found;
  for (const ifaddrs* it = first; it != nullptr; it = it->ifa_next) {
    const int family = it->ifa_addr != nullptr ? it->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || (it->ifa_flags & IFF_UP) == 0) continue;
    const std::string address = NumberOf(it->ifa_addr);
    if (!address.starts_with("fe80:")) found.push_back({it->ifa_name, address});
  }
  std::ranges::stable_partition(found, [](const auto& each) { return !IsIpv6(each.address); });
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
  throw InputError("{} has no interface {} with an address; it has {}", host, name,
                   Join(others, ", "));
}

std::vector<std::string> Resolve(const std::string& host) {
  const std::shared_ptr<addrinfo> found = LookUp(host, 0);
  std::vector<std::string> addresses;
  for (const addrinfo* it = found.get(); it != nullptr; it = it->ai_next)
    addresses.push_back(NumberOf(it->ai_addr));
  std::ranges::stable_partition(addresses, std::not_fn(IsIpv6));
  return addresses;
}

bool NeedsIpv6(const std::string& name) {
  const std::vector<NetworkInterface> own = ListInterfaces();
  if (const auto named = std::ranges::find(own, name, &NetworkInterface::name); named != own.end())
    return IsIpv6(named->address);
  if (const std::vector<std::string> found = Resolve(name); !found.empty()) return IsIpv6(found[0]);
  const auto outward = std::ranges::find_if_not(own, IsLoopback, &NetworkInterface::address);
  return outward != own.end() && IsIpv6(outward->address);
}

Descriptor ListenOn(const std::string& host, int port) {
  const bool has_ipv6 =
      static_cast<bool>(Descriptor(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  const std::vector<std::string> known = Resolve(host != "*" ? host : has_ipv6 ? "::" : "0.0.0.0");
  const std::shared_ptr<addrinfo> place = known.empty() ? nullptr : LookUp(known[0], port);
  errno = EADDRNOTAVAIL;
  if (!place) return Descriptor();
  Descriptor listener(socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int yes = 1;
  const int no = 0;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof(no));
  const bool listens = bind(listener.get(), place->ai_addr, place->ai_addrlen) == 0 &&
                       listen(listener.get(), SOMAXCONN) == 0;
  return listens ? std::move(listener) : Descriptor();
}

int PortOf(const Descriptor& listener) {
  sockaddr_in6 own{};  // The port has the same place in both kinds.
  socklen_t size = sizeof(own);
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&own), &size);
  return ntohs(own.sin6_port);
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
  const bool known = getpeername(descriptor, peer, &size) == 0 && peer->sa_family != AF_UNIX;
  return known ? NumberOf(peer) : "this host";
}

bool IsFromOwnUser(int descriptor) {
  sockaddr_storage own{};
  sockaddr_storage peer{};
  socklen_t size = sizeof(own);
  if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&own), &size) != 0) return false;
  std::optional<uid_t> user;
  if (own.ss_family == AF_UNIX) {
    ucred process{};
    size = sizeof(process);
    if (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &process, &size) == 0) user = process.uid;
  } else if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size) == 0) {
    user = OwnerOfTcpSocket(peer, own);
  }
  return user == geteuid() || user == 0U;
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
