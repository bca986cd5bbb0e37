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
// Ticket t has room once ticket t - depth was popped. The depth is the capacity unless it is set.
//
// Pushing and popping are lock-free; the mutex only puts a thread to sleep when it has to wait.
template <class T>
class OrderedQueue {
 public:
  explicit OrderedQueue(int64_t capacity) : slots_(capacity), depth_(capacity) {
    for (int64_t i = 0; i < capacity; ++i) slots_[i].turn = PushTurn(i);
  }

  // Lets a producer put off making an item until it can be pushed. False once closed.
  bool WaitForRoom(int64_t ticket) {
    return Await([&] {
      const int64_t earlier = ticket - depth_;
      return earlier < 0 || SlotOf(earlier).turn > PopTurn(earlier) ? nullptr : &SlotOf(earlier);
    });
  }

  // From 1 to the capacity. Items that are already being made may still be pushed.
  void SetDepth(int64_t depth) {
    if (depth_.exchange(depth) < depth) WakeAll();
  }

  // False, dropping the item, once closed.
  bool Push(int64_t ticket, T item) {
    Slot& slot = SlotOf(ticket);
    if (!Await([&] { return slot.turn == PushTurn(ticket) ? nullptr : &slot; })) return false;
    slot.item = std::move(item);
    Pass(slot, PopTurn(ticket));
    return true;
  }

  // Nothing once closed, or if `patience` is given and runs out.
  std::optional<T> Pop(int64_t ticket, std::optional<Seconds> patience = std::nullopt) {
    Slot& slot = SlotOf(ticket);
    if (!Await([&] { return slot.turn == PopTurn(ticket) ? nullptr : &slot; }, patience))
      return std::nullopt;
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
    std::condition_variable passed;
    T item;
  };

  static int64_t PushTurn(int64_t ticket) { return 2 * ticket; }
  static int64_t PopTurn(int64_t ticket) { return 2 * ticket + 1; }
  Slot& SlotOf(int64_t ticket) { return slots_[ticket % std::ssize(slots_)]; }

  // A sleeper counts itself before it checks the turn, and Pass sets the turn before it reads the
  // count. Both are sequentially consistent, so at least one of them sees the other.
  // `obstacle` returns the slot whose turn must pass first, or null.
  template <class Obstacle>
  bool Await(Obstacle obstacle, std::optional<Seconds> patience = std::nullopt) {
    Slot* slot = obstacle();
    if (slot != nullptr && patience != Seconds::zero()) {
      const Stopwatch watch;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      for (slot = obstacle(); slot != nullptr && !closed_; slot = obstacle()) {
        if (!patience) {
          slot->passed.wait(lock);
        } else if (const Seconds left = *patience - Seconds(watch.seconds()); left.count() > 0) {
          slot->passed.wait_for(lock, left);
        } else {
          break;
        }
      }
      --sleepers_;
    }
    return !closed_ && slot == nullptr;
  }

  void Pass(Slot& slot, int64_t turn) {
    slot.turn = turn;
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    slot.passed.notify_all();
  }

  void WakeAll() {
    const std::scoped_lock lock(mutex_);
    for (Slot& slot : slots_) slot.passed.notify_all();
  }

  std::vector<Slot> slots_;
  std::atomic<int64_t> depth_;
  std::atomic<bool> closed_ = false;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
};

}  // namespace mqgnn
