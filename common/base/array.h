#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "common/base/memory_pool.h"

namespace mqgnn {

// A fixed-size array of plain values that moves but does not copy. Its memory comes from the pool,
// uninitialised, or from any other owner, such as a received message.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Array() = default;
  explicit Array(int64_t size)
      : owner_(PoolAllocate(size * sizeof(T)), PoolRelease),
        values_(static_cast<T*>(owner_.get()), size) {}
  Array(int64_t size, T value) : Array(size) { std::ranges::fill(values_, value); }
  Array(std::shared_ptr<void> owner, std::span<T> values)
      : owner_(std::move(owner)), values_(values) {}

  Array(Array&& other) noexcept
      : owner_(std::move(other.owner_)), values_(std::exchange(other.values_, {})) {}
  Array& operator=(Array&& other) noexcept {
    owner_ = std::move(other.owner_);
    values_ = std::exchange(other.values_, {});
    return *this;
  }

  static Array CopyOf(std::span<const T> values) {
    Array copy(std::ssize(values));
    std::ranges::copy(values, copy.begin());
    return copy;
  }

  // The same memory, as it is or as bytes; it lives for as long as either array does.
  Array Share() const { return {owner_, values_}; }
  Array<std::byte> ShareBytes() const { return {owner_, std::as_writable_bytes(values_)}; }
  const std::shared_ptr<void>& owner() const { return owner_; }

  void Truncate(int64_t size) { values_ = values_.first(size); }

  int64_t size() const { return std::ssize(values_); }
  int64_t bytes() const { return static_cast<int64_t>(values_.size_bytes()); }
  bool empty() const { return values_.empty(); }
  T* data() { return values_.data(); }
  const T* data() const { return values_.data(); }
  T* begin() { return data(); }
  const T* begin() const { return data(); }
  T* end() { return data() + size(); }
  const T* end() const { return data() + size(); }
  T& operator[](int64_t i) { return values_[i]; }
  const T& operator[](int64_t i) const { return values_[i]; }
  std::span<T> span() { return values_; }
  std::span<const T> span() const { return values_; }

 private:
  std::shared_ptr<void> owner_;
  std::span<T> values_;
};

}  // namespace mqgnn
