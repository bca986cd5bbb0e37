#pragma once

#include <array>
#include <numeric>
#include <vector>

#include "common/comm/communicator.h"

namespace mqgnn {

// One list for each rank, or from each, end to end.
template <class T>
struct Lists {
  std::vector<T> values;
  std::vector<int64_t> starts = {0};  // By rank, and one more.
};

// An all-to-all of rows that have `width` values each, and in which the starts are counted.
template <class T>
Exchange RowExchange(const T* sent, std::vector<int64_t> sent_starts, T* received,
                     std::vector<int64_t> received_starts, int64_t width,
                     std::shared_ptr<const void> owner = nullptr) {
  for (int64_t& start : sent_starts) start *= width * int64_t{sizeof(T)};
  for (int64_t& start : received_starts) start *= width * int64_t{sizeof(T)};
  return {std::as_bytes(std::span(sent, sent_starts.back() / sizeof(T))), sent_starts,
          std::as_writable_bytes(std::span(received, received_starts.back() / sizeof(T))),
          received_starts, std::move(owner)};
}

// For an exchange between two arrays. Null if they do not own their memory.
std::shared_ptr<const void> OwnerOfBoth(const auto& one, const auto& other) {
  return one.owner() ? std::make_shared<std::array<std::shared_ptr<void>, 2>>(
                           std::array{one.owner(), other.owner()})
                     : nullptr;
}

// A collective of the host: where the lists that this rank is about to be sent will start.
inline std::vector<int64_t> SwapStarts(Communicator& comm,
                                       const std::vector<int64_t>& sent_starts) {
  std::vector<int64_t> sizes(sent_starts.size());
  std::adjacent_difference(sent_starts.begin(), sent_starts.end(), sizes.begin());
  std::vector<int64_t> each(sizes.size());
  std::iota(each.begin(), each.end(), 0);
  std::vector<int64_t> starts(sizes.size());
  comm.AllToAll(RowExchange(&sizes[1], each, &starts[1], each, 1)).get();
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

// Another: hands each rank its list, and returns those that this rank was handed.
template <class T>
  requires std::is_trivially_copyable_v<T>
Lists<T> SwapLists(Communicator& comm, const Lists<T>& sent) {
  Lists<T> received{.starts = SwapStarts(comm, sent.starts)};
  received.values.resize(received.starts.back());
  comm.AllToAll(
          RowExchange(sent.values.data(), sent.starts, received.values.data(), received.starts, 1))
      .get();
  return received;
}

// The same for one list from every rank, of which only the first rank is handed any.
template <class T>
Lists<T> ToFirstRank(Communicator& comm, std::vector<T> values) {
  Lists<T> sent{std::move(values)};
  sent.starts.resize(comm.size() + 1, std::ssize(sent.values));
  return comm.size() == 1 ? std::move(sent) : SwapLists(comm, sent);
}

}  // namespace mqgnn
