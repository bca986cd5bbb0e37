#include "trainer/run/signal_watch.h"

#include <csignal>
#include <cstdlib>

#include "common/base/clock.h"

namespace mqgnn {
namespace {

constexpr double kGraceSeconds = 25;  // Slurm and Kubernetes allow 30 by default.

sigset_t Watched() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGUSR1);
  sigaddset(&signals, SIGUSR2);
  return signals;
}

}  // namespace

SignalWatch::SignalWatch() {
  const sigset_t signals = Watched();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  thread_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
}

SignalWatch::~SignalWatch() {
  thread_.request_stop();
  pthread_kill(thread_.native_handle(), SIGUSR1);
}

void SignalWatch::AllowTermination() {
  deferred_ = false;
  if (terminated_) Terminate();
}

void SignalWatch::Terminate() {
  sigset_t signals = Watched();
  sigdelset(&signals, SIGUSR1);
  sigdelset(&signals, SIGUSR2);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  raise(SIGTERM);
  std::_Exit(128 + SIGTERM);  // A container's first process does not get its own signal.
}

void SignalWatch::Watch(const std::stop_token& stop) {
  const sigset_t signals = Watched();
  const timespec second{.tv_sec = 1};
  for (Stopwatch waiting; !stop.stop_requested();) {
    const int received = sigtimedwait(&signals, nullptr, &second);
    if (received == SIGUSR1) user_signal_ = true;
    // mpirun and srun pass SIGUSR2 on, where after SIGTERM they kill the ranks within seconds.
    if ((received == SIGTERM || received == SIGUSR2) && !terminated_.exchange(true))
      waiting.Restart();
    if (terminated_ && (!deferred_ || waiting.seconds() > kGraceSeconds)) Terminate();
  }
}

}  // namespace mqgnn
