#pragma once

#include <vector>

#include "common/base/ids.h"

namespace mqgnn {

// Pages of mapped files that are about to be read. They are asked of the disk together, which then
// works on many at a time; left to their faults, they would come one by one, each with its
// neighbourhood.
class PageRequests {
 public:
  template <class T>
  void Add(const T* first, int64_t count = 1) {
    if (count > 0) AddBytes(first, count * int64_t{sizeof(T)});
  }

  // Forgets them, and does not wait for them. If a sample of them is in memory, it asks for none.
  void Send();

 private:
  void AddBytes(const void* first, int64_t bytes);

  std::vector<Range> pages_;
};

}  // namespace mqgnn
