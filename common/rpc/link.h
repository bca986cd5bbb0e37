#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/rpc/codec.h"
#include "common/rpc/socket.h"

namespace mqgnn {

struct Reply {
  ReplyHeader header;
  Frames arrays;
};

// A client's connection to one server, and what it knows of that server's health. It belongs to
// the thread of a Channel, and times are seconds on that thread's clock.
//
// While requests are open or the server is in doubt, the link probes it. The answer is a sign of
// life, so slow work is never taken for a fault; and it lists the requests that the server does
// not have, as after a restart.
class Link {
 public:
  // Why it will never work again.
  struct Fault {
    std::string reason;  // Follows the server's name in a message.
    bool users = false;  // Whether the user's options are wrong.
  };

  struct News {
    std::vector<Reply> replies;
    std::vector<uint64_t> returned;  // Requests that this server will not answer.
  };

  Link(const std::string& address, const Credentials& credentials, Seconds timeout);

  const std::string& address() const { return address_; }
  Socket& socket() { return socket_; }

  bool Accepts(double now) const;  // Whether it is well, and has room for another request.
  bool IsSilent(double now) const;
  double heard() const { return heard_; }
  int64_t load() const { return std::ssize(open_); }
  const std::optional<Fault>& fault() const { return fault_; }
  Seconds probe_interval() const { return std::min(timeout_ / 8, Seconds(0.5)); }

  void Send(uint64_t id, const Frames& request, double now);
  void Forget(uint64_t id);

  // Takes what has arrived.
  News Receive(double now);

  // Sends a probe if one is due. One is on each new connection, to claim the `dataset`, if given.
  void Probe(double now, const std::string& dataset, uint64_t job);

  // Gives the server up for its silence.
  void TimeOut();

 private:
  struct Sent {
    int64_t bytes = 0;
    uint64_t probes_before = 0;
  };

  void OnEvent(const SocketEvent& event, double now, News& news);
  void OnFailedHandshake(bool other_security);
  void OnReply(Reply reply, double now, News& news);
  void OnProbeAnswer(const Reply& answer, News& news);
  void Return(uint64_t id, News& news);

  std::string address_;
  Credentials credentials_;
  Seconds timeout_;
  Socket socket_;
  std::optional<Fault> fault_;
  bool connected_ = false;
  bool draining_ = false;
  bool claimed_ = false;
  int failed_handshakes_ = 0;  // In a row.
  double heard_ = 0;
  std::optional<double> expecting_since_;  // A sign of life.
  double probed_ = 0;
  double paused_until_ = 0;
  uint64_t probes_ = 0;
  std::map<uint64_t, Sent> open_;
  int64_t open_bytes_ = 0;
};

}  // namespace mqgnn
