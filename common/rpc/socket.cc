#include "common/rpc/socket.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <array>
#include <mutex>
#include <zmq.hpp>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr int64_t kSmallestSharedFrame = 4096;  // Below this, copying is cheaper.

// One context, and so one I/O thread, for as long as any socket lives.
std::shared_ptr<zmq::context_t> SharedContext() {
  static std::mutex mutex;
  static std::weak_ptr<zmq::context_t> current;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<zmq::context_t> context = current.lock();
  if (!context) current = context = std::make_shared<zmq::context_t>();
  return context;
}

zmq::message_t ToMessage(const Array<std::byte>& frame) {
  const auto size = static_cast<size_t>(frame.size());
  if (frame.size() < kSmallestSharedFrame) return {frame.data(), size};
  const auto release = [](void*, void* owner) {
    delete static_cast<std::shared_ptr<void>*>(owner);
  };
  return {const_cast<std::byte*>(frame.data()), size, release,
          new std::shared_ptr<void>(frame.owner())};
}

void CheckAddress(const std::string& address, bool listening) {
  if (address.starts_with("ipc://") && address.size() > 6) return;
  const size_t colon = address.rfind(':');
  if (address.starts_with("tcp://") && colon > 6) {
    const std::string port = address.substr(colon + 1);
    const int64_t number = port == "*" ? 0 : ParseInteger(port).value_or(-1);
    if (number >= (listening ? 0 : 1) && number <= 65535) return;
  }
  throw InputError("\"{}\" is not an address such as tcp://127.0.0.1:5601 or ipc://PATH", address);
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

}  // namespace

struct Socket::State {
  State(zmq::socket_type type, const std::string& address, int64_t max_frame_bytes)
      : socket(*context, type) {
    if (!wakeups) throw Error("cannot create an event descriptor: {}", LastSystemError());
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::maxmsgsize, max_frame_bytes);
    socket.set(zmq::sockopt::ipv6, address.starts_with("tcp://["));
  }

  Descriptor ipc_lock;
  Descriptor wakeups{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::shared_ptr<zmq::context_t> context = SharedContext();
  zmq::socket_t socket;
};

Socket::Socket(std::unique_ptr<State> state) : state_(std::move(state)) {}
Socket::Socket(Socket&&) noexcept = default;
Socket::~Socket() = default;

Socket Socket::Listen(const std::string& address, int64_t max_frame_bytes) {
  CheckAddress(address, true);
  auto state = std::make_unique<State>(zmq::socket_type::router, address, max_frame_bytes);
  if (address.starts_with("ipc://")) state->ipc_lock = ClaimIpcPath(address);
  // ZeroMQ resolves no host names when it binds.
  const bool named = address.starts_with("tcp://localhost:");
  try {
    state->socket.bind(named ? "tcp://127.0.0.1" + address.substr(address.rfind(':')) : address);
  } catch (const zmq::error_t& error) {
    throw Error("cannot listen on {}: {}{}", address, error.what(),
                error.num() == ENODEV ? "; give an IP address or interface, not a host name" : "");
  }
  return Socket(std::move(state));
}

Socket Socket::Connect(const std::string& address, int64_t max_frame_bytes) {
  CheckAddress(address, false);
  auto state = std::make_unique<State>(zmq::socket_type::dealer, address, max_frame_bytes);
  try {
    state->socket.connect(address);
  } catch (const zmq::error_t& error) {
    throw InputError("cannot connect to {}: {}", address, error.what());
  }
  return Socket(std::move(state));
}

std::string Socket::address() const { return state_->socket.get(zmq::sockopt::last_endpoint); }

void Socket::Send(const Frames& frames) {
  // Once ZeroMQ has taken a message's first frame, it takes the rest.
  for (size_t i = 0; i < frames.size(); ++i) {
    const auto more = i + 1 < frames.size() ? zmq::send_flags::sndmore : zmq::send_flags::none;
    if (!state_->socket.send(ToMessage(frames[i]), zmq::send_flags::dontwait | more)) return;
  }
}

std::optional<Frames> Socket::TryReceive() {
  Frames frames;
  for (bool more = true; more;) {
    auto message = std::make_shared<zmq::message_t>();
    if (!state_->socket.recv(*message, zmq::recv_flags::dontwait)) return std::nullopt;
    more = message->more();
    const std::span bytes(message->data<std::byte>(), message->size());
    frames.emplace_back(std::move(message), bytes);
  }
  return frames;
}

void Socket::Wait(Seconds patience, bool for_message) {
  std::array<zmq::pollitem_t, 2> items = {{{nullptr, state_->wakeups.get(), ZMQ_POLLIN, 0},
                                           {state_->socket.handle(), 0, ZMQ_POLLIN, 0}}};
  try {
    zmq::poll(items.data(), for_message ? 2 : 1,
              std::chrono::ceil<std::chrono::milliseconds>(patience));
  } catch (const zmq::error_t& error) {
    if (error.num() != EINTR) throw;
  }
  eventfd_t ignored = 0;
  if (items[0].revents != 0) eventfd_read(state_->wakeups.get(), &ignored);
}

void Socket::Wake() const { eventfd_write(state_->wakeups.get(), 1); }

bool IsAddress(std::string_view text) { return text.find("://") != std::string_view::npos; }

bool IsLocalAddress(std::string_view address) {
  return !address.starts_with("tcp://") || address.starts_with("tcp://127.") ||
         address.starts_with("tcp://localhost:") || address.starts_with("tcp://lo:") ||
         address.starts_with("tcp://[::1]:");
}

}  // namespace mqgnn
