#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "common/daemon/http_server.h"
#include "common/daemon/metrics_page.h"
#include "common/daemon/worker_pool.h"
#include "model_server/access.h"
#include "model_server/batcher.h"
#include "model_server/keeper.h"
#include "model_server/question.h"

namespace mqgnn {

// The routes of `mqgnn serve-model`. Safe to call from many threads.
class ModelService {
 public:
  struct Limits {
    int64_t queries = 256;  // That are open at once.
    int64_t ids = 10'000;   // Of one.
    int64_t body_bytes = 1 << 20;
  };

  ModelService(const Limits& limits, ServiceAccess access)
      : limits_(limits), access_(std::move(access)), workers_(limits.queries + kSpareWorkers) {}

  // Until then it counts as starting. Both must outlive the requests.
  void Start(DeploymentKeeper& keeper, Batcher& batcher);
  // It goes on answering, but no longer counts as healthy.
  void Drain() { draining_ = true; }

  int64_t MostBytesOf(const HttpRequest& head) const;
  // It never waits: what takes long goes to a worker, and queries to the batcher.
  void Answer(const HttpRequest& request, HttpServer::Respond respond);

 private:
  static constexpr int64_t kSpareWorkers = 8;  // For reloads.

  struct Route;
  struct OpenCall;
  using Call = std::shared_ptr<OpenCall>;
  // A step of a call gives the reply, or nothing if it has arranged for a later step.
  using Outcome = std::optional<HttpReply>;
  using Step = std::function<Outcome()>;

  static const Route* FindRoute(std::string_view path);
  void Advance(OpenCall& call, const Step& step);
  Outcome OnWorkerIf(bool slow, const Call& call, Step step);
  Outcome Dispatch(const Call& call);
  DeploymentKeeper& Keeper() const;
  std::string Health() const;

  template <Asked kAsked>
  Outcome Compute(const Call& call);
  Outcome Ask(const Call& call);
  Outcome Describe(const Call& call);
  Outcome DescribeRoutes(const Call& call);
  Outcome Reload(const Call& call);
  Outcome ReportHealth(const Call& call);
  Outcome ReportMetrics(const Call& call);

  Limits limits_;
  ServiceAccess access_;
  Batcher* batcher_ = nullptr;
  std::atomic<DeploymentKeeper*> keeper_ = nullptr;
  std::atomic<bool> draining_ = false;
  std::atomic<int64_t> open_queries_ = 0;
  std::atomic<int64_t> open_ids_ = 0;

  std::mutex mutex_;                                              // Guards the next two.
  std::map<std::pair<std::string_view, int>, int64_t> requests_;  // By route and status.
  Latencies latencies_;

  WorkerPool workers_;
};

}  // namespace mqgnn
