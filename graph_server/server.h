#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "common/base/ordered_queue.h"
#include "common/rpc/codec.h"
#include "common/rpc/socket.h"

namespace mqgnn {

// A socket in front of a pool of workers. One thread owns the socket and answers probes itself, so
// a client hears from the server however long the workers take.
class Server {
 public:
  // Returns a reply's frames. Called from all workers at once; must not throw.
  using Handler = std::function<Frames(const RequestHeader&, const Frames&)>;

  // Listens at once; requests wait until Run.
  Server(const std::string& address, int workers, Handler handler);
  ~Server();

  const std::string& address() const { return address_; }

  // Serves until Stop, which any thread may call. Open requests are dropped: clients send them
  // again to whichever server next takes the address.
  void Run();
  void Stop();

 private:
  using Key = std::pair<std::string, uint64_t>;  // A client, and its id for a request.

  struct Job {
    Key key;
    RequestHeader header;
    Frames frames;  // The request's arrays, and later the reply.
  };

  void Work();
  void Receive(Frames message);
  Frames AnswerProbe(const Job& probe) const;
  void Reply(const std::string& client, Frames reply);
  void SendFinished();

  Handler handler_;
  Socket socket_;
  std::string address_;
  std::atomic<bool> stopping_ = false;
  std::set<Key> open_;  // Queued or being worked on. Only the socket's thread uses it.
  OrderedQueue<Job> jobs_;
  int64_t jobs_pushed_ = 0;
  std::atomic<int64_t> jobs_taken_ = 0;
  std::mutex finished_mutex_;
  std::vector<Job> finished_;
  std::vector<std::jthread> workers_;
};

}  // namespace mqgnn
