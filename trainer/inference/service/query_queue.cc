#include "trainer/inference/service/query_queue.h"

#include "trainer/inference/service/refusal.h"

namespace mqgnn {

Array<float> QueryQueue::Ask(Query query, Seconds patience) {
  const auto mine = std::make_shared<Waiting>(std::move(query));
  std::future<Array<float>> answer = mine->answer.get_future();
  std::unique_lock lock(mutex_);
  waiting_.push_back(mine);
  lock.unlock();
  changed_.notify_all();
  if (answer.wait_for(patience) == std::future_status::timeout) {
    lock.lock();
    if (waiting_.remove(mine) > 0) {
      throw Refusal(HttpCode::kUnavailable, "overloaded: the query waited for {:g} s (--max-wait)",
                    patience.count());
    }
    lock.unlock();
  }
  return answer.get();
}

QueryQueue::Group QueryQueue::Take(int64_t turn, int64_t most_nodes) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return closed_ || (turn == turn_ && !waiting_.empty()); });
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
