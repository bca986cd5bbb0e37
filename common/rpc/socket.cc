#include "common/rpc/socket.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <mutex>
#include <zmq.hpp>
#include <zmq_addon.hpp>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/host.h"
#include "common/base/network.h"
#include "common/rpc/address.h"

namespace mqgnn {
namespace {

using Context = std::shared_ptr<zmq::context_t>;

constexpr int64_t kSmallestSharedFrame = 4096;  // Below this, copying is cheaper.
constexpr int kMostSockets = 16384;
constexpr int kSendBufferBytes = 16 << 20;

// A connection carries at most one send buffer in each round trip. Linux grows that up to one limit
// by itself, and grants a fixed size up to another, so asking helps only if the second is larger.
bool CanOutgrowAutomaticSendBuffer() {
  int64_t automatic = 0;
  if (!(std::ifstream("/proc/sys/net/ipv4/tcp_wmem") >> automatic >> automatic >> automatic))
    return false;
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  int granted = 0;
  socklen_t size = sizeof(granted);
  return setsockopt(probe.get(), SOL_SOCKET, SO_SNDBUF, &kSendBufferBytes, size) == 0 &&
         getsockopt(probe.get(), SOL_SOCKET, SO_SNDBUF, &granted, &size) == 0 &&
         granted > automatic;
}

// With IPv6, ZeroMQ would pass over a name's IPv4 address. Its * then stands for both kinds.
bool UsesIpv6(const std::string& address) {
  if (!address.starts_with("tcp://")) return false;
  const std::string host = address.substr(6, address.rfind(':') - 6);
  return host == "*" || NeedsIpv6(host);
}

// The I/O threads copy and encrypt, each for its own connections.
Context MakeContext() {
  const auto threads = static_cast<int>(std::clamp<int64_t>(UsableCores() / 4, 1, 8));
  return std::make_shared<zmq::context_t>(threads, kMostSockets);
}

// All clients of a process share one, for as long as any lives.
Context SharedContext() {
  static std::mutex mutex;
  static std::weak_ptr<zmq::context_t> current;
  const std::scoped_lock lock(mutex);
  Context context = current.lock();
  if (!context) current = context = MakeContext();
  return context;
}

zmq::message_t Borrow(const void* data, size_t size, std::shared_ptr<void> owner) {
  const auto release = [](void*, void* kept) { delete static_cast<std::shared_ptr<void>*>(kept); };
  return {const_cast<void*>(data), size, release, new std::shared_ptr<void>(std::move(owner))};
}

zmq::message_t ToMessage(const Array<std::byte>& frame) {
  const auto size = static_cast<size_t>(frame.size());
  if (frame.size() < kSmallestSharedFrame) return {frame.data(), size};
  return Borrow(frame.data(), size, frame.owner());
}

// ZeroMQ would take an ipc path from a live server, or delete a file that is there.
Descriptor ClaimIpcPath(const std::string& address) {
  const Path path = address.substr(6);
  if (path.string().starts_with('@')) return Descriptor();  // Abstract: the kernel refuses.
  if (std::filesystem::exists(path) && !std::filesystem::is_socket(path)) {
    throw InputError("cannot listen on {}: a file is in the way", address);
  }
  const Path lock_file = path.string() + ".lock";
  if (!Descriptor(open(lock_file.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666))) {
    throw Error("cannot listen on {}: {}", address, LastSystemError());
  }
  Descriptor lock = TryLock(lock_file);
  if (!lock) throw Error("cannot listen on {}: another server is using it", address);
  return lock;
}

std::vector<zmq::message_t> TryReceiveAll(zmq::socket_t& socket) {
  std::vector<zmq::message_t> frames;
  if (!zmq::recv_multipart(socket, std::back_inserter(frames), zmq::recv_flags::dontwait))
    return {};
  return frames;
}

void RequireCurve() {
  if (zmq_has("curve") == 0) throw Error("this ZeroMQ was built without CURVE encryption");
}

// Answers ZeroMQ's question whether to admit a client, as its RFC 27 lays out. Without this, CURVE
// admits anyone who knows the server's public key.
void AnswerAdmissions(zmq::socket_t& questions, const ListenOptions& options) {
  constexpr size_t kRequestId = 1;
  constexpr size_t kPeer = 3;
  constexpr size_t kFirstCredential = 6;
  for (std::vector<zmq::message_t> asked; !(asked = TryReceiveAll(questions)).empty();) {
    bool admitted = false;
    if (options.admits) {
      PublicKey key;
      std::memcpy(key.bytes.data(), asked.at(kFirstCredential).data(),
                  std::min(key.bytes.size(), asked[kFirstCredential].size()));
      admitted = options.admits(key, asked[kPeer].to_string());
    } else {
      admitted = options.key->HasPassword(asked.at(kFirstCredential + 1).to_string_view());
    }
    const std::array<std::string_view, 6> answer = {"1.0", asked[kRequestId].to_string_view(),
                                                    admitted ? "200" : "400"};
    for (const std::string_view& text : answer) {
      questions.send(zmq::buffer(text),
                     &text == &answer.back() ? zmq::send_flags::none : zmq::send_flags::sndmore);
    }
  }
}

std::optional<SocketEvent::Kind> KindOf(uint16_t event, int32_t value) {
  using enum SocketEvent::Kind;
  switch (event) {
    case ZMQ_EVENT_ACCEPTED:
      return kAccepted;
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
      return kReady;
    case ZMQ_EVENT_DISCONNECTED:
      return kClosed;
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
      return kKeyRefused;
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
      return value == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH ? kOtherSecurity : kHandshakeEnded;
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
      return kHandshakeEnded;
    default:
      return std::nullopt;
  }
}

}  // namespace

int64_t TotalBytes(const Frames& frames) {
  int64_t bytes = 0;
  for (const auto& frame : frames) bytes += frame.size();
  return bytes;
}

Waker::Waker() : wakeups_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wakeups_) throw Error("cannot create an event descriptor: {}", LastSystemError());
}

void Waker::Wake() const { eventfd_write(wakeups_.get(), 1); }

struct Socket::State {
  State(Context shared, zmq::socket_type type, const std::string& address, int64_t max_frame_bytes)
      : context(std::move(shared)), socket(*context, type) {
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::maxmsgsize, max_frame_bytes);
    socket.set(zmq::sockopt::ipv6, UsesIpv6(address));
    // An idle connection to a host that is gone ends after two minutes.
    socket.set(zmq::sockopt::tcp_keepalive, 1);
    socket.set(zmq::sockopt::tcp_keepalive_idle, 60);
    socket.set(zmq::sockopt::tcp_keepalive_intvl, 10);
    socket.set(zmq::sockopt::tcp_keepalive_cnt, 6);

    static std::atomic<int64_t> monitors = 0;
    const std::string name = Format("inproc://events-{}", ++monitors);
    if (zmq_socket_monitor(socket.handle(), name.c_str(), ZMQ_EVENT_ALL) != 0) throw zmq::error_t();
    events.set(zmq::sockopt::rcvhwm, 0);  // A full queue would block the I/O thread.
    events.connect(name);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { zmq_socket_monitor(socket.handle(), nullptr, 0); }

  Descriptor ipc_lock;
  ListenOptions listening;
  Context context;
  zmq::socket_t admissions;  // Closed after `socket`, which might otherwise admit without asking.
  zmq::socket_t events{*context, zmq::socket_type::pair};
  zmq::socket_t socket;
};

Socket::Socket(std::unique_ptr<State> state) : state_(std::move(state)) {}
Socket::Socket(Socket&&) noexcept = default;
Socket::~Socket() = default;

Socket Socket::Listen(const std::string& address, ListenOptions options) {
  CheckAddress(address, true);
  // A context of its own, since each has one address for admissions.
  auto state = std::make_unique<State>(MakeContext(), zmq::socket_type::router, address,
                                       options.max_frame_bytes);
  if (address.starts_with("ipc://")) state->ipc_lock = ClaimIpcPath(address);
  zmq::socket_t& socket = state->socket;
  socket.set(zmq::sockopt::backlog, 1024);
  if (!IsLocalAddress(address) && CanOutgrowAutomaticSendBuffer())
    socket.set(zmq::sockopt::sndbuf, kSendBufferBytes);
  if (options.key) {
    state->admissions = zmq::socket_t(*state->context, zmq::socket_type::rep);
    state->admissions.set(zmq::sockopt::linger, 0);
    state->admissions.bind("inproc://zeromq.zap.01");
    socket.set(zmq::sockopt::zap_domain, "mqgnn");
    if (options.admits) {
      RequireCurve();
      socket.set(zmq::sockopt::curve_server, true);
      socket.set(zmq::sockopt::curve_secretkey, zmq::buffer(options.key->bytes));
    } else {
      socket.set(zmq::sockopt::plain_server, true);
    }
  }
  state->listening = std::move(options);
  // ZeroMQ resolves no host names when it binds.
  const bool named = address.starts_with("tcp://localhost:");
  try {
    socket.bind(named ? "tcp://127.0.0.1" + address.substr(address.rfind(':')) : address);
  } catch (const zmq::error_t& error) {
    throw Error("cannot listen on {}: {}{}", address, error.what(),
                error.num() == ENODEV ? "; give an IP address or interface, not a host name" : "");
  }
  return Socket(std::move(state));
}

Socket Socket::Connect(const std::string& address, const ConnectOptions& options) {
  CheckAddress(address, false);
  auto state = std::make_unique<State>(SharedContext(), zmq::socket_type::dealer, address,
                                       options.max_frame_bytes);
  zmq::socket_t& socket = state->socket;
  const auto milliseconds = static_cast<int>(1000 * options.patience.count());
  socket.set(zmq::sockopt::tcp_maxrt, milliseconds);
  socket.set(zmq::sockopt::connect_timeout, milliseconds);
  const auto& [own, server] = options.credentials;
  if (own && server) {
    RequireCurve();
    const PublicKey shown = own->Public();
    socket.set(zmq::sockopt::curve_serverkey, zmq::buffer(server->bytes));
    socket.set(zmq::sockopt::curve_publickey, zmq::buffer(shown.bytes));
    socket.set(zmq::sockopt::curve_secretkey, zmq::buffer(own->bytes));
  } else if (own) {
    socket.set(zmq::sockopt::plain_username, "mqgnn");
    socket.set(zmq::sockopt::plain_password, own->Password());
  }
  try {
    socket.connect(address);
  } catch (const zmq::error_t& error) {
    throw InputError("cannot connect to {}: {}", address, error.what());
  }
  return Socket(std::move(state));
}

std::optional<Security> Socket::SecurityAt(const std::string& address) {
  // A greeting, as RFC 23 lays it out. The server sends the rest of its own, with the name of its
  // mechanism, once it has ours up to the major version.
  constexpr std::string_view kStart("\xFF\0\0\0\0\0\0\0\0\x7F\x03", 11);
  constexpr size_t kMechanism = 12;
  const Context context = SharedContext();
  zmq::socket_t raw(*context, zmq::socket_type::stream);
  raw.set(zmq::sockopt::linger, 0);
  raw.set(zmq::sockopt::rcvtimeo, 500);
  raw.set(zmq::sockopt::ipv6, UsesIpv6(address));
  std::string greeting;
  try {
    raw.connect(address);
    for (bool sent = false; greeting.size() < kMechanism + 5; sent = true) {
      std::array<zmq::message_t, 2> frames;
      if (!zmq::recv_multipart_n(raw, frames.begin(), 2) || (sent && frames[1].empty())) break;
      greeting += frames[1].to_string_view();
      if (sent) continue;
      raw.send(frames[0], zmq::send_flags::sndmore | zmq::send_flags::dontwait);
      raw.send(zmq::buffer(kStart), zmq::send_flags::dontwait);
    }
  } catch (const zmq::error_t&) {
    return std::nullopt;
  }
  greeting.erase(0, kMechanism);
  if (greeting.starts_with("NULL")) return Security::kNone;
  if (greeting.starts_with("PLAIN")) return Security::kSharedKey;
  return greeting.starts_with("CURVE") ? std::optional(Security::kEncrypted) : std::nullopt;
}

std::string Socket::address() const {
  const std::string bound = state_->socket.get(zmq::sockopt::last_endpoint);
  return bound.starts_with("tcp://[::]:") ? "tcp://0.0.0.0" + bound.substr(bound.rfind(':'))
                                          : bound;
}

void Socket::Send(const Frames& frames, std::shared_ptr<void> receipt) {
  // Once ZeroMQ has taken a message's first frame, it takes the rest.
  for (size_t i = 0; i < frames.size(); ++i) {
    const auto more =
        i + 1 < frames.size() || receipt ? zmq::send_flags::sndmore : zmq::send_flags::none;
    if (!state_->socket.send(ToMessage(frames[i]), zmq::send_flags::dontwait | more)) return;
  }
  // An array's own release would come too early: ZeroMQ keeps its encrypted copy for longer.
  if (receipt) state_->socket.send(Borrow("", 0, std::move(receipt)), zmq::send_flags::dontwait);
}

std::optional<Frames> Socket::TryReceive(int* connection) {
  constexpr size_t kMostFrames = 16;  // No message of ours has more, so the rest are dropped.
  Frames frames;
  for (bool more = true; more;) {
    auto message = std::make_shared<zmq::message_t>();
    if (!state_->socket.recv(*message, zmq::recv_flags::dontwait)) return std::nullopt;
    more = message->more();
    if (!more && connection != nullptr) *connection = zmq_msg_get(message->handle(), ZMQ_SRCFD);
    const std::span bytes(message->data<std::byte>(), message->size());
    if (frames.size() < kMostFrames) frames.emplace_back(std::move(message), bytes);
  }
  return frames;
}

std::optional<SocketEvent> Socket::TryEvent() {
  for (std::vector<zmq::message_t> frames; !(frames = TryReceiveAll(state_->events)).empty();) {
    uint16_t event = 0;
    int32_t value = 0;
    std::memcpy(&event, frames[0].data(), sizeof(event));
    std::memcpy(&value, frames[0].data<char>() + sizeof(event), sizeof(value));
    if (const auto kind = KindOf(event, value)) return SocketEvent{*kind, value};
  }
  return std::nullopt;
}

std::vector<int> Socket::Wait(std::span<Socket* const> sockets, const Waker& waker,
                              Seconds patience) {
  std::vector<zmq::pollitem_t> items;
  for (Socket* socket : sockets) {
    State& state = *socket->state_;
    for (zmq::socket_t* each : {&state.socket, &state.events, &state.admissions}) {
      if (*each) items.push_back({each->handle(), 0, ZMQ_POLLIN, 0});
    }
  }
  items.push_back({nullptr, waker.wakeups_.get(), ZMQ_POLLIN, 0});
  try {
    zmq::poll(items, std::chrono::ceil<std::chrono::milliseconds>(patience));
  } catch (const zmq::error_t& error) {
    if (error.num() != EINTR) throw;
  }
  eventfd_t ignored = 0;
  if (items.back().revents != 0) eventfd_read(waker.wakeups_.get(), &ignored);
  std::vector<int> ready;
  auto item = items.begin();
  for (int i = 0; i < std::ssize(sockets); ++i) {
    State& state = *sockets[i]->state_;
    if ((item[0].revents | item[1].revents) != 0) ready.push_back(i);
    item += 2;
    if (state.admissions && (item++)->revents != 0) {
      AnswerAdmissions(state.admissions, state.listening);
    }
  }
  return ready;
}

}  // namespace mqgnn
