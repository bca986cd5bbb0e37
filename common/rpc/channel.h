#pragma once

#include <future>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "common/rpc/link.h"

namespace mqgnn {

struct ClientOptions {
  Seconds timeout{60};
  ClientKeys keys;
  uint64_t job = 0;  // The same on all ranks of a job, which servers then treat as one user.
};

// Servers that can all answer the same requests.
struct Replicas {
  std::vector<int> servers;  // Positions in the channel's addresses.
  std::string name;          // What errors call them, such as "part 2".
};

// Any number of concurrent calls to some servers, matched to their replies by id.
//
// A call goes to the least loaded replica that is well, and waits if there is none. It is sent
// again if its server loses or returns it, or falls silent while another is well. Once none of its
// replicas has shown a sign of life for the time-out, it fails, and they are given up for good.
// Safe to call from many threads.
class Channel {
 public:
  Channel(const std::vector<std::string>& addresses, const ClientOptions& options);
  ~Channel();

  // Such as "part 2 at tcp://node7:5601".
  std::string NameOf(const Replicas& replicas) const;

  // A refusal by the last replica arrives as an Error, and one of our keys as an InputError.
  std::future<Reply> Call(std::shared_ptr<const Replicas> replicas, RequestHeader header,
                          Frames arrays);

  // Tells all servers that they have this dataset in common, and to keep it while we are connected.
  void Claim(const std::string& fingerprint);

 private:
  struct OpenCall {
    std::shared_ptr<const Replicas> replicas;
    Frames request;
    std::promise<Reply> promise;
    double since = 0;
    Link* link = nullptr;  // Null while it waits for one.
  };

  void Run(const std::stop_token& stop);
  void Receive(Link& link, double now);
  bool Avoid(const Link& link, OpenCall& call, const std::string& refusal);
  void Place(uint64_t id, OpenCall& call, double now);
  std::exception_ptr FailureOf(const OpenCall& call, double now);
  void FailAll(const std::string& failure);

  const Seconds timeout_;
  const uint64_t job_;
  Waker waker_;

  std::mutex mutex_;  // Guards the next four.
  std::map<uint64_t, OpenCall> new_;
  uint64_t last_id_ = 0;
  std::string failure_;
  std::string claim_;

  std::vector<Link> links_;  // The rest belongs to the thread, but for the links' addresses.
  std::map<uint64_t, OpenCall> open_;
  std::set<const Link*> refusers_;  // Those that have been warned of.
  std::jthread thread_;
};

}  // namespace mqgnn
