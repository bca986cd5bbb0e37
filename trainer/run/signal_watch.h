#pragma once

#include <atomic>
#include <thread>

namespace mqgnn {

// Takes SIGUSR1, SIGTERM and SIGUSR2 (a second name for SIGTERM) on a thread of its own, so that no
// other thread's call is interrupted. Make it before any other thread starts.
//
// SIGTERM ends the process at once, as usual, unless it is deferred; and then after a grace period.
class SignalWatch {
 public:
  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  void DeferTermination() { deferred_ = true; }
  // Ends the process if a SIGTERM has come meanwhile.
  void AllowTermination();

  bool termination_pending() const { return terminated_; }
  // Whether SIGUSR1 has come since the last call.
  bool TakeUserSignal() { return user_signal_.exchange(false); }

  [[noreturn]] static void Terminate();

 private:
  void Watch(const std::stop_token& stop);

  std::atomic<bool> deferred_ = false;
  std::atomic<bool> terminated_ = false;
  std::atomic<bool> user_signal_ = false;
  std::jthread thread_;
};

}  // namespace mqgnn
