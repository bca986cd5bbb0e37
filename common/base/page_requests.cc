#include "common/base/page_requests.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "common/base/chunks.h"

namespace mqgnn {
namespace {

const int64_t page_bytes = sysconf(_SC_PAGESIZE);

void* AddressOfPage(int64_t page) { return std::bit_cast<void*>(page * page_bytes); }

bool SeemResident(std::span<const Range> pages) {
  constexpr size_t kStride = 16;
  if (pages.size() < 4 * kStride) return false;
  for (size_t at = 0; at < pages.size(); at += kStride) {
    unsigned char resident = 0;
    if (mincore(AddressOfPage(pages[at].end - 1), 1, &resident) != 0 || (resident & 1) == 0)
      return false;
  }
  return true;
}

}  // namespace

void PageRequests::AddBytes(const void* first, int64_t bytes) {
  const auto address = std::bit_cast<int64_t>(first);
  const Range pages{address / page_bytes, CeilDiv(address + bytes, page_bytes)};
  if (pages_.empty() || pages_.back() != pages) pages_.push_back(pages);
}

void PageRequests::Send() {
  constexpr int64_t kBytesPerCall = 128 << 10;  // The system may ignore the rest of a longer one.
  if (SeemResident(pages_)) return pages_.clear();
  std::ranges::sort(pages_, {}, &Range::begin);
  for (size_t at = 0; at < pages_.size();) {
    Range run = pages_[at];
    for (; at < pages_.size() && pages_[at].begin <= run.end; ++at)
      run.end = std::max(run.end, pages_[at].end);
    for (const Range some : Chunks(run, kBytesPerCall / page_bytes))
      madvise(AddressOfPage(some.begin), some.size() * page_bytes, MADV_WILLNEED);  // Only a hint.
  }
  pages_.clear();
}

}  // namespace mqgnn
