#pragma once

#include <condition_variable>
#include <future>
#include <list>
#include <mutex>

#include "common/base/clock.h"
#include "trainer/inference/service/query.h"

namespace mqgnn {

// Where queries wait to be merged into batches. None waits for company: a batch is whatever has
// come while the pipeline was full. Safe to call from many threads.
class QueryQueue {
 public:
  struct Waiting {
    Query query;
    std::promise<Array<float>> answer;
  };
  using Group = std::vector<std::shared_ptr<Waiting>>;

  // Waits for the rows. Throws a Refusal if no batch has taken the query within `patience`.
  Array<float> Ask(Query query, Seconds patience);

  // The oldest query, with those that merge with it, up to `most_nodes` together. Callers get their
  // groups in the order of their `turn`, from 0 on. It is empty once the queue is closed.
  Group Take(int64_t turn, int64_t most_nodes);

  // For when nobody asks any more.
  void Close();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<std::shared_ptr<Waiting>> waiting_;
  int64_t turn_ = 0;
  bool closed_ = false;
};

}  // namespace mqgnn
