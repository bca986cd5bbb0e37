#include "model_server/keeper.h"

#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/parallel.h"
#include "model_server/refusal.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {

DeploymentKeeper::DeploymentKeeper(Deployment::Source source, Path run, bool watch)
    : source_(std::move(source)), run_(std::move(run)), watch_(watch) {
  Load();
  thread_ = std::jthread([this](const std::stop_token& stop) {
    SetParallelThreads(1);
    std::mutex unused;
    std::unique_lock lock(unused);
    std::condition_variable_any stopped;
    while (!stopped.wait_for(lock, stop, Seconds(0.5), [&] { return stop.stop_requested(); }))
      Tend();
  });
}

std::shared_ptr<const Deployment> DeploymentKeeper::Current() const {
  const std::scoped_lock lock(mutex_);
  return current_;
}

std::string DeploymentKeeper::Fault() const {
  const std::scoped_lock lock(mutex_);
  return current_->graph().all_mapped() ? "" : fault_;
}

bool DeploymentKeeper::HasLostServers() const {
  const std::scoped_lock lock(mutex_);
  return !fault_.empty();
}

// Empty while there is no file, as when a new job has set the model aside.
std::string DeploymentKeeper::Stamp() const {
  struct stat file{};
  if (stat((run_ / kModelFile).c_str(), &file) != 0) return "";
  return Format("{} {} {} {}", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                file.st_mtim.tv_nsec);
}

void DeploymentKeeper::Install(std::shared_ptr<const Deployment> next) {
  const std::scoped_lock lock(mutex_);
  current_.swap(next);
  fault_.clear();
}

void DeploymentKeeper::Load() {
  SetParallelThreads(1);  // The cores are for the queries.
  tried_stamp_ = Stamp();
  const Path file = source_.script ? Path() : ModelFileOf(run_);
  Install(std::make_shared<const Deployment>(source_, file, Current().get()));
}

void DeploymentKeeper::Reload() {
  const std::unique_lock alone(reloading_, std::try_to_lock);
  if (!alone) throw Refusal(HttpCode::kConflict, "another reload is under way; try again");
  const std::scoped_lock lock(loading_);
  try {
    Load();
  } catch (const std::exception& error) {
    ++failed_reloads_;
    LogWarning("model {} stays: {}", Current()->version(), error.what());
    throw Refusal(HttpCode::kFailed, "model {} stays: {}", Current()->version(), error.what());
  }
  ++reloads_;
  LogInfo("now serving model {} on dataset {}", Current()->version(),
          Current()->graph().info().fingerprint);
}

void DeploymentKeeper::Tend() {
  if (const std::unique_lock lock(loading_, std::try_to_lock); lock && watch_) {
    if (const std::string stamp = Stamp(); !stamp.empty() && stamp != tried_stamp_) wanted_ = true;
  }
  try {
    if (wanted_.exchange(false)) Reload();
  } catch (const Refusal& refusal) {
    if (refusal.code() == HttpCode::kConflict) wanted_ = true;
  }
  const std::shared_ptr<const Deployment> checked = Current();
  try {
    if (!HasLostServers()) return checked->CheckServers();
    const std::scoped_lock lock(loading_);
    Install(std::make_shared<const Deployment>(source_, *Current()));
    const std::string now = Current()->graph().info().fingerprint;
    LogInfo("the graph servers are back{}", now == checked->graph().info().fingerprint
                                                ? ""
                                                : ", with another dataset; now serving " + now);
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    if (checked == current_ && std::exchange(fault_, error.what()) != error.what())
      LogWarning("queries {} until the graph is back: {}",
                 checked->graph().all_mapped() ? "use the mapped parts" : "get 503", error.what());
  }
}

}  // namespace mqgnn
