#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/descriptor.h"

namespace mqgnn {

// One multipart message. Frames are sent and received without a copy.
using Frames = std::vector<Array<std::byte>>;

// A ZeroMQ socket that never blocks and never lingers. It belongs to one thread; only Wake may be
// called from others.
class Socket {
 public:
  // A ROUTER: each message starts with a frame that names the client.
  static Socket Listen(const std::string& address, int64_t max_frame_bytes);

  // A DEALER. It connects in the background, and again whenever the connection is lost.
  static Socket Connect(const std::string& address, int64_t max_frame_bytes);

  Socket(Socket&&) noexcept;
  ~Socket();

  // Where it listens, with the port that the system chose for `*` or 0.
  std::string address() const;

  // Drops the message if the peer's queue is full or the peer is gone; clients notice and retry.
  void Send(const Frames& frames);

  std::optional<Frames> TryReceive();

  // Sleeps until a message arrives (if `for_message`), Wake is called or `patience` runs out.
  void Wait(Seconds patience, bool for_message = true);
  void Wake() const;

 private:
  struct State;
  explicit Socket(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Whether `text` starts like tcp://host:port or ipc://path, and so is not a folder's name.
bool IsAddress(std::string_view text);

// Whether only this host can reach `address`.
bool IsLocalAddress(std::string_view address);

}  // namespace mqgnn
