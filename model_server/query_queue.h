#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <mutex>

#include "common/base/clock.h"
#include "model_server/query.h"

namespace mqgnn {

// Where queries wait to be merged into batches. A query is never delayed to fill a batch, which is
// whatever has come while the pipeline was full. Safe to call from many threads.
class QueryQueue {
 public:
  // Gets a row for each example, or a failure. It must be quick.
  using Done = std::function<void(Array<float>, std::exception_ptr)>;
  struct Waiting {
    Query query;
    Done done;
    Stopwatch age;
  };
  using Group = std::vector<std::shared_ptr<Waiting>>;

  explicit QueryQueue(Seconds patience) : patience_(patience) {}

  void Add(Query query, Done done);

  // Fails those that no batch has taken in time. Take does so too, so call it in case that stalls.
  void RefuseLate();

  // The oldest query, with those that merge with it, up to `most_nodes` together. Callers get their
  // groups in the order of their `turn`, from 0 on. It is empty once the queue is closed.
  Group Take(int64_t turn, int64_t most_nodes);

  // For when nobody asks any more.
  void Close();

 private:
  void RefuseLateWhileLocked();

  const Seconds patience_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<std::shared_ptr<Waiting>> waiting_;
  int64_t turn_ = 0;
  bool closed_ = false;
};

}  // namespace mqgnn
