#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "common/rpc/codec.h"

namespace mqgnn {

class RequestHandler;

struct Request {
  std::string client;
  RequestHeader header;
  Frames arrays;
  Stopwatch age;
  std::shared_ptr<RequestHandler> handler;  // Of its version of the dataset.
};

// Decides which request a worker takes next, within a budget of memory. Safe to call from many
// threads, and it must outlive what it hands out.
//
// Jobs get equal worker time, however many clients or requests they have, and a job's clients take
// turns. A quarter of the memory is for requests that wait. The rest is for work and for replies
// that have not left yet, and a client that holds a quarter of that gets no more work done. So one
// that does not read its replies holds up only itself.
class Scheduler {
  struct Client;

 public:
  // A request in a worker's hands.
  struct Task {
    Request request;
    std::optional<int64_t> cost;  // Set once its memory is reserved.
    std::shared_ptr<Client> client;
    int64_t queued_bytes = 0;
    Stopwatch running;
  };

  struct Load {
    int64_t open_requests = 0;
    int64_t memory_used = 0;
    double worked_seconds = 0;   // So far, over all workers.
    double longest_running = 0;  // The seconds of the oldest task.
    bool starved = false;        // Whether a client gets nothing done for want of memory.
  };

  explicit Scheduler(int64_t memory) : queue_budget_(memory / 4), work_budget_(memory / 4 * 3) {}

  int64_t largest_cost() const { return work_budget_; }

  // False if there is no room. A request that is open already counts as accepted.
  bool Offer(Request request);
  bool IsOpen(const std::string& client, uint64_t id) const;

  // The size of a client's replies that have not left yet.
  int64_t UnsentBytes(const std::string& client) const;

  // Forgets the waiting requests of a client that has gone.
  void Drop(const std::string& client);

  // Waits for a task, which stays valid until Reserve fails or Finish. Null once closed.
  Task* Take();
  void Close();

  // If there is no room for `cost` yet, this takes the task back and returns false.
  bool Reserve(Task& task, int64_t cost);

  // Keeps `reply_bytes` of the reservation, and the request open, until the result is released.
  std::shared_ptr<void> Finish(Task& task, int64_t reply_bytes);

  Load load() const;

 private:
  struct Job {
    double worked_seconds = 0;
    int64_t queued_bytes = 0;
    std::list<std::shared_ptr<Client>> clients;  // The next in turn comes first.
  };

  struct Client {
    std::string name;
    uint64_t job = 0;
    std::deque<Task> waiting;
    std::set<uint64_t> open;
    int64_t queued_bytes = 0;
    int64_t held_bytes = 0;    // By its work and its replies.
    int64_t unsent_bytes = 0;  // By its replies.
  };

  bool HasRoom(const Client* client, uint64_t job_id) const;
  bool HasShare(const Client& client, int64_t cost) const;
  std::shared_ptr<Client> NextInTurn() const;
  void Hold(Client& client, int64_t bytes);
  void Queue(Client& client, int64_t bytes);
  Task Retire(const Task& task);
  void ForgetIfIdle(const std::shared_ptr<Client>& client);

  const int64_t queue_budget_;
  const int64_t work_budget_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::shared_ptr<Client>> clients_;  // Those with open requests.
  std::map<uint64_t, Job> jobs_;
  std::list<Task> running_;
  int64_t queued_bytes_ = 0;
  int64_t held_bytes_ = 0;
  double worked_seconds_ = 0;
  double level_ = 0;  // The time of the job last chosen. A new job starts there, with no credit.
  std::optional<Stopwatch> since_shut_out_;  // A client with no open request was refused.
  bool closed_ = false;
};

}  // namespace mqgnn
