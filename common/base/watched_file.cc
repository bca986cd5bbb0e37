#include "common/base/watched_file.h"

#include <poll.h>
#include <sys/inotify.h>

#include <array>
#include <atomic>
#include <csignal>
#include <map>
#include <mutex>
#include <thread>

#include "common/base/log.h"

namespace mqgnn {
namespace {

// A file is shortened a moment before that is reported.
constexpr int kMillisecondsForReport = 500;

// Lives until the process ends, as its thread and its signal handlers do.
class ChangeWatcher {
 public:
  static std::atomic<ChangeWatcher*> started;

  ChangeWatcher() : events_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    if (!events_) return;
    started = this;
    struct sigaction action{};
    action.sa_handler = OnFault;
    action.sa_flags = SA_ONSTACK;
    for (const int number : {SIGBUS, SIGSEGV}) sigaction(number, &action, &Earlier(number));
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // The thread must take no signal from others.
    std::thread([this] {
      while (true) {
        Await(-1);
        Check();
      }
    }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  std::shared_ptr<void> Add(const FileReader& file) {
    const std::scoped_lock lock(mutex_);
    const Path opened = PathThrough(file.descriptor());
    const int number = inotify_add_watch(events_.get(), opened.c_str(), IN_MODIFY);
    if (number < 0) {
      if (!std::exchange(warned_, true))
        LogWarning("a change to {} would go unseen; raise the limits in /proc/sys/fs/inotify",
                   file.name());
      return nullptr;
    }
    watches_[number].name = file.name();
    ++watches_[number].users;
    return {nullptr, [this, number](void*) { Remove(number); }};
  }

  void Check() {
    const std::scoped_lock lock(mutex_);
    // The events of a file have no name behind them.
    for (inotify_event event; read(events_.get(), &event, sizeof(event)) == sizeof(event);) {
      const auto watch = watches_.find(event.wd);
      if ((event.mask & IN_MODIFY) == 0 || watch == watches_.end()) continue;
      WriteLog(LogLevel::kError, Format("{} was changed while in use; put a new dataset into a new "
                                        "folder, and then rename that or switch a link to it",
                                        watch->second.name));
      _exit(1);
    }
  }

 private:
  struct Watch {
    std::string name;
    int users = 0;
  };

  static struct sigaction& Earlier(int number) {
    static std::array<struct sigaction, 2> actions{};
    return actions[number == SIGBUS ? 0 : 1];
  }

  static void OnFault(int number) {
    started.load()->Await(kMillisecondsForReport);
    started.load()->Check();
    sigaction(number, &Earlier(number), nullptr);
    raise(number);
  }

  void Await(int milliseconds) const {
    pollfd wanted{.fd = events_.get(), .events = POLLIN};
    poll(&wanted, 1, milliseconds);
  }

  void Remove(int number) {
    const std::scoped_lock lock(mutex_);
    if (--watches_[number].users > 0) return;
    watches_.erase(number);
    inotify_rm_watch(events_.get(), number);
  }

  const Descriptor events_;
  std::recursive_mutex mutex_;  // A fault may come while it is held.
  std::map<int, Watch> watches_;
  bool warned_ = false;
};

std::atomic<ChangeWatcher*> ChangeWatcher::started = nullptr;

ChangeWatcher& TheChangeWatcher() {
  static auto* const watcher = new ChangeWatcher();
  return *watcher;
}

}  // namespace

WatchedFile::WatchedFile(const FileReader& file)
    : watch(TheChangeWatcher().Add(file)), mapping(file) {}

void StopIfWatchedFileChanged() {
  if (ChangeWatcher* watcher = ChangeWatcher::started) watcher->Check();
}

}  // namespace mqgnn
