#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/descriptor.h"
#include "common/rpc/keys.h"

namespace mqgnn {

// One multipart message. Frames are sent and received without a copy.
using Frames = std::vector<Array<std::byte>>;

int64_t TotalBytes(const Frames& frames);

// Lets any thread end another's Socket::Wait.
class Waker {
 public:
  Waker();
  void Wake() const;

 private:
  friend class Socket;
  Descriptor wakeups_;
};

struct ListenOptions {
  int64_t max_frame_bytes = 0;
  std::optional<SecretKey> key;  // Without one, anyone may connect.
  // With this, traffic is encrypted, and it says whether a client's key may connect from an IP
  // address. Without it, only holders of `key` may. It is called inside Wait.
  std::function<bool(const PublicKey&, const std::string& peer)> admits;
};

struct ConnectOptions {
  int64_t max_frame_bytes = 0;
  Credentials credentials;
  // A connection whose host does not answer for this long is replaced, and so is an attempt at one.
  // TCP's own retries would come ever later, and so turn a short outage into a long one.
  Seconds patience{5};
};

enum class Security : uint8_t { kNone, kSharedKey, kEncrypted };

struct SocketEvent {
  enum class Kind : uint8_t {
    kAccepted,
    kReady,  // The handshake is done.
    kClosed,
    kKeyRefused,      // The server does not admit the client's key. No new attempt follows.
    kOtherSecurity,   // The two do not use keys in the same way. No new attempt follows.
    kHandshakeEnded,  // Without a reason. A server does that to a client with a wrong server key.
  };

  Kind kind;
  int connection;  // Its descriptor, for kAccepted and kClosed.
};

// A ZeroMQ socket that never blocks and never lingers. It belongs to one thread, which must take
// its events as well as its messages.
class Socket {
 public:
  // A ROUTER: each message starts with a frame that names the client.
  static Socket Listen(const std::string& address, ListenOptions options);

  // A DEALER. It connects in the background, and again whenever the connection is lost.
  static Socket Connect(const std::string& address, const ConnectOptions& options);

  // How the server there secures its connections, if it says so within a second. A handshake does
  // not tell reliably: the side that first sees a mismatch hangs up.
  static std::optional<Security> SecurityAt(const std::string& address);

  // Sleeps until a socket has a message or an event, `waker` is woken or `patience` runs out.
  // Returns the positions of the sockets that have.
  static std::vector<int> Wait(std::span<Socket* const> sockets, const Waker& waker,
                               Seconds patience);

  Socket(Socket&&) noexcept;
  ~Socket();

  // Where it listens, with the port that the system chose for `*` or 0.
  std::string address() const;

  // Drops the message if the peer's queue is full or the peer is gone; clients notice and retry.
  // A `receipt` travels as an empty last frame. It is released, on any thread, once the message
  // takes no more memory here.
  void Send(const Frames& frames, std::shared_ptr<void> receipt = nullptr);

  // Also tells which `connection` the message came by.
  std::optional<Frames> TryReceive(int* connection = nullptr);
  std::optional<SocketEvent> TryEvent();

 private:
  struct State;
  explicit Socket(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace mqgnn
