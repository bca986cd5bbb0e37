#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "graph_server/serve_options.h"

namespace mqgnn {

// Verifies and maps what the dataset's path holds now. Null if `stop` is requested meanwhile.
std::shared_ptr<RequestHandler> OpenServedDataset(const ServeOptions& serve,
                                                  const std::stop_token& stop = {});

// Reads the allowed keys and the dataset again when asked. What is damaged leaves the old in place.
class Reloader {
 public:
  Reloader(const ServeOptions& serve, Server& server, int parts);  // Of the whole dataset.

  // The keys hold at once. The dataset is verified in the background.
  void Ask();

 private:
  void Run(const std::stop_token& stop);

  const ServeOptions& serve_;
  Server& server_;
  const int parts_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool asked_ = false;
  std::jthread thread_;
};

}  // namespace mqgnn
