#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "model_server/deployment.h"

namespace mqgnn {

// Has the current deployment, and replaces it: with the run's new model on request, and with the
// same model once graph servers that were given up are back, on whatever dataset they then have.
// Safe to call from many threads.
class DeploymentKeeper {
 public:
  struct Counts {
    int64_t reloads = 0;
    int64_t failed_reloads = 0;
  };

  // Opens the first. With `watch`, a change of the model's file counts as a request.
  DeploymentKeeper(Deployment::Source source, Path run, bool watch);

  std::shared_ptr<const Deployment> Current() const;
  std::string Fault() const;  // Empty unless graph servers that queries need are lost.
  Counts counts() const { return {reloads_, failed_reloads_}; }

  // Reads the run and opens the graph again. If that throws, the current deployment stays.
  void Reload();
  void ReloadSoon() { wanted_ = true; }  // The same in the background.

 private:
  void Install(std::shared_ptr<const Deployment> next);
  void Load();
  void Tend();
  bool HasLostServers() const;
  std::string Stamp() const;

  Deployment::Source source_;
  Path run_;
  bool watch_;

  std::mutex reloading_;
  std::mutex loading_;  // Also guards the next.
  std::string tried_stamp_;

  mutable std::mutex mutex_;  // Guards the next two.
  std::shared_ptr<const Deployment> current_;
  std::string fault_;

  std::atomic<bool> wanted_ = false;
  std::atomic<int64_t> reloads_ = 0;
  std::atomic<int64_t> failed_reloads_ = 0;
  std::jthread thread_;
};

}  // namespace mqgnn
