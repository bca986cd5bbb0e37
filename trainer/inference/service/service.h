#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "common/daemon/http_server.h"
#include "common/daemon/metrics_page.h"
#include "trainer/inference/service/access.h"
#include "trainer/inference/service/batcher.h"
#include "trainer/inference/service/keeper.h"
#include "trainer/inference/service/question.h"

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
      : limits_(limits), access_(std::move(access)) {}

  // Until then it counts as starting. Both must outlive the requests.
  void Start(DeploymentKeeper& keeper, Batcher& batcher);
  // It goes on answering, but no longer counts as healthy.
  void Drain() { draining_ = true; }

  int64_t MostBytesOf(const HttpRequest& head) const;
  HttpReply Answer(const HttpRequest& request);

 private:
  struct Route;

  static const Route* FindRoute(std::string_view path);
  HttpReply Dispatch(const Route* route, const HttpRequest& request);
  DeploymentKeeper& Keeper() const;
  std::string Health() const;

  template <Asked kAsked>
  HttpReply Compute(std::string_view body);
  HttpReply Describe(std::string_view body);
  HttpReply DescribeRoutes(std::string_view body);
  HttpReply Reload(std::string_view body);
  HttpReply ReportHealth(std::string_view body);
  HttpReply ReportMetrics(std::string_view body);

  Limits limits_;
  ServiceAccess access_;
  Batcher* batcher_ = nullptr;
  std::atomic<DeploymentKeeper*> keeper_ = nullptr;
  std::atomic<bool> draining_ = false;
  std::atomic<int64_t> open_queries_ = 0;
  std::atomic<int64_t> open_ids_ = 0;

  std::mutex mutex_;                                              // Guards the rest.
  std::map<std::pair<std::string_view, int>, int64_t> requests_;  // By route and status.
  Latencies latencies_;
};

}  // namespace mqgnn
