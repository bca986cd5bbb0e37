#include "model_server/query_queue.h"

#include "model_server/refusal.h"

namespace mqgnn {

void QueryQueue::Add(Query query, Done done) {
  auto waiting = std::make_shared<Waiting>(std::move(query), std::move(done));
  std::unique_lock lock(mutex_);
  waiting_.push_back(std::move(waiting));
  const bool first = waiting_.size() == 1;
  lock.unlock();
  if (first) changed_.notify_all();
}

void QueryQueue::RefuseLate() {
  const std::scoped_lock lock(mutex_);
  RefuseLateWhileLocked();
}

void QueryQueue::RefuseLateWhileLocked() {
  for (; !waiting_.empty() && waiting_.front()->age.seconds() > patience_.count();
       waiting_.pop_front()) {
    waiting_.front()->done(
        {}, std::make_exception_ptr(Refusal(HttpCode::kUnavailable,
                                            "overloaded: the query waited for {:g} s (--max-wait)",
                                            patience_.count())));
  }
}

QueryQueue::Group QueryQueue::Take(int64_t turn, int64_t most_nodes) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    RefuseLateWhileLocked();
    return closed_ || (turn == turn_ && !waiting_.empty());
  });
  Group group;
  for (auto next = waiting_.begin(); next != waiting_.end() && most_nodes > 0;) {
    const Query& query = (*next)->query;
    if (group.empty() ||
        (query.MergesWith(group[0]->query) && query.seeds.nodes.size() <= most_nodes)) {
      most_nodes -= query.seeds.nodes.size();
      group.push_back(std::move(*next));
      next = waiting_.erase(next);
    } else {
      ++next;
    }
  }
  ++turn_;
  if (!waiting_.empty()) changed_.notify_all();
  return group;
}

void QueryQueue::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

}  // namespace mqgnn
