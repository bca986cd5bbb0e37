#pragma once

#include <vector>

#include "common/comm/communicator.h"

namespace mqgnn {

// One list for each rank, or from each, end to end.
template <class T>
struct Lists {
  std::vector<T> values;
  std::vector<int64_t> starts = {0};  // By rank, and one more.
};

// Starts that are counted in rows, as bytes.
inline std::vector<int64_t> StartsInBytes(std::vector<int64_t> starts, int64_t row_bytes) {
  for (int64_t& start : starts) start *= row_bytes;
  return starts;
}

// A collective of the host: hands each rank its list, and returns those that this rank was handed.
template <class T>
  requires std::is_trivially_copyable_v<T>
Lists<T> SwapLists(Communicator& comm, const Lists<T>& sent) {
  const auto swap = [&]<class U>(const Lists<U>& out, Lists<U>& in) {
    in.values.resize(in.starts.back());
    comm.AllToAll({std::as_bytes(std::span(out.values)), StartsInBytes(out.starts, sizeof(U)),
                   std::as_writable_bytes(std::span(in.values)),
                   StartsInBytes(in.starts, sizeof(U))})
        .get();
  };
  Lists<int64_t> sizes;
  for (int rank = 0; rank < comm.size(); ++rank) {
    sizes.values.push_back(sent.starts[rank + 1] - sent.starts[rank]);
    sizes.starts.push_back(rank + 1);
  }
  Lists<int64_t> coming{.starts = sizes.starts};
  swap(sizes, coming);
  Lists<T> received;
  for (const int64_t size : coming.values) received.starts.push_back(received.starts.back() + size);
  swap(sent, received);
  return received;
}

// The same for one list from every rank, of which only the first rank is handed any.
template <class T>
Lists<T> ToFirstRank(Communicator& comm, std::vector<T> values) {
  Lists<T> sent{std::move(values)};
  sent.starts.resize(comm.size() + 1, std::ssize(sent.values));
  return SwapLists(comm, sent);
}

}  // namespace mqgnn
