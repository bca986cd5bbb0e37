#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "common/base/clock.h"

namespace mqgnn {

// A bounded queue for many producers and consumers, whose items are numbered by tickets 0, 1, 2...
// Each ticket is pushed once and popped once, so items finished in any order come out in sequence.
// Ticket t has room once ticket t - capacity was popped.
//
// Pushing and popping are lock-free; the mutex only puts a thread to sleep when it has to wait.
template <class T>
class OrderedQueue {
 public:
  explicit OrderedQueue(int64_t capacity) : slots_(capacity) {
    for (int64_t i = 0; i < capacity; ++i) slots_[i].turn = PushTurn(i);
  }

  // Lets a producer put off making an item until it can be pushed. False once closed.
  bool WaitForRoom(int64_t ticket) { return Await(SlotOf(ticket), PushTurn(ticket)); }

  // False, dropping the item, once closed.
  bool Push(int64_t ticket, T item) {
    if (!WaitForRoom(ticket)) return false;
    Slot& slot = SlotOf(ticket);
    slot.item = std::move(item);
    Pass(slot, PopTurn(ticket));
    return true;
  }

  // Nothing once closed, or if `patience` is given and runs out.
  std::optional<T> Pop(int64_t ticket, std::optional<Seconds> patience = std::nullopt) {
    Slot& slot = SlotOf(ticket);
    if (!Await(slot, PopTurn(ticket), patience)) return std::nullopt;
    std::optional<T> item = std::move(slot.item);
    Pass(slot, PushTurn(ticket + std::ssize(slots_)));
    return item;
  }

  // Ends all waits, now and later.
  void Close() {
    closed_ = true;
    WakeAll();
  }

 private:
  struct alignas(64) Slot {
    std::atomic<int64_t> turn;
    T item;
  };

  static int64_t PushTurn(int64_t ticket) { return 2 * ticket; }
  static int64_t PopTurn(int64_t ticket) { return 2 * ticket + 1; }
  Slot& SlotOf(int64_t ticket) { return slots_[ticket % std::ssize(slots_)]; }

  // A sleeper counts itself before it checks the turn, and Pass sets the turn before it reads the
  // count. Both are sequentially consistent, so at least one of them sees the other.
  bool Await(const Slot& slot, int64_t turn, std::optional<Seconds> patience = std::nullopt) {
    const auto done = [&] { return closed_ || slot.turn == turn; };
    if (!done() && patience != Seconds::zero()) {
      std::unique_lock lock(mutex_);
      ++sleepers_;
      if (patience) {
        changed_.wait_for(lock, *patience, done);
      } else {
        changed_.wait(lock, done);
      }
      --sleepers_;
    }
    return !closed_ && slot.turn == turn;
  }

  void Pass(Slot& slot, int64_t turn) {
    slot.turn = turn;
    if (sleepers_ > 0) WakeAll();
  }

  void WakeAll() {
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

  std::vector<Slot> slots_;
  std::atomic<bool> closed_ = false;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace mqgnn
