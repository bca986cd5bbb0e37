#include "graph_server/reloader.h"

#include <set>

#include "common/base/log.h"
#include "common/rpc/cluster.h"

namespace mqgnn {

std::shared_ptr<RequestHandler> OpenServedDataset(const ServeOptions& serve,
                                                  const std::stop_token& stop) {
  const Dataset dataset(serve.dataset);
  const std::set distinct(serve.parts.begin(), serve.parts.end());
  const std::vector<int> parts =
      distinct.empty() ? dataset.AllParts() : std::vector(distinct.begin(), distinct.end());
  for (const int part : parts) {
    if (stop.stop_requested()) return nullptr;
    if (!serve.no_verify) dataset.Verify(std::array{part});
  }
  return std::make_shared<RequestHandler>(dataset, parts);
}

Reloader::Reloader(const ServeOptions& serve, Server& server, int parts)
    : serve_(serve),
      server_(server),
      parts_(parts),
      thread_(std::bind_front(&Reloader::Run, this)) {}

void Reloader::Ask() {
  try {
    if (!serve_.allow.empty()) {
      const std::set<PublicKey> keys = ReadAllowedKeys(serve_.allow);
      server_.Allow(keys);
      LogInfo("now admitting {} from {}", FormatCount(std::ssize(keys), "key"), serve_.allow);
    }
  } catch (const std::exception& error) {
    LogWarning("the allowed keys stay as they were: {}", error.what());
  }
  const std::scoped_lock lock(mutex_);
  asked_ = true;
  changed_.notify_one();
}

void Reloader::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return std::exchange(asked_, false); })) {
    lock.unlock();
    try {
      std::shared_ptr<RequestHandler> handler = OpenServedDataset(serve_, stop);
      if (handler && !serve_.parts.empty() && handler->info().num_parts() != parts_) {
        throw InputError("{} now has {} parts, not {}; restart the servers with --parts for those",
                         serve_.dataset, handler->info().num_parts(), parts_);
      }
      if (handler) server_.Offer(std::move(handler));
    } catch (const std::exception& error) {
      LogWarning("the dataset stays as it was: {}", error.what());
    }
    lock.lock();
  }
}

}  // namespace mqgnn
