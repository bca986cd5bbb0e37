#pragma once

#include <future>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "common/rpc/codec.h"
#include "common/rpc/socket.h"

namespace mqgnn {

struct Reply {
  ReplyHeader header;
  Frames arrays;
};

// Any number of concurrent calls to one server, matched to their replies by id.
//
// While calls are open, the channel probes the server a few times per time-out. The answer is a
// sign of life, so slow work is never taken for a fault; and it lists the requests that the server
// does not have, as after a restart, which are sent again. After `timeout` without a sign of life,
// all calls fail, now and later. Safe to call from many threads.
class Channel {
 public:
  Channel(const std::string& address, Seconds timeout);
  ~Channel();

  const std::string& address() const { return address_; }

  // What errors call the server, such as "part 2 at tcp://node7:5601".
  std::string name() const;
  void set_name(std::string name);

  // A refusal by the server arrives as an Error.
  std::future<Reply> Call(RequestHeader header, Frames arrays);

 private:
  struct OpenCall {
    uint64_t id = 0;
    Frames request;
    std::promise<Reply> promise;
    uint64_t probes_before = 0;  // How many probes had gone out when it was last sent.
  };

  void Run(const std::stop_token& stop);
  void SendNewCalls();
  void SendProbe();
  void Dispatch(Frames message);
  void FailAll(const std::string& failure);

  const std::string address_;
  const Seconds timeout_;
  Socket socket_;

  mutable std::mutex mutex_;  // Guards the next four.
  std::string name_;
  std::vector<OpenCall> unsent_;
  uint64_t last_id_ = 0;
  std::string failure_;

  std::map<uint64_t, OpenCall> open_;  // The rest belongs to the thread.
  uint64_t probes_ = 0;
  std::jthread thread_;
};

}  // namespace mqgnn
