#include "trainer/parallel/table/disk_rows.h"

#include <sys/mman.h>

#include <cstring>
#include <numeric>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/parallel.h"
#include "common/base/scratch_file.h"

namespace mqgnn {
namespace {

constexpr int64_t kWriteBytes = int64_t{256} << 10;
// Mapped pages count as resident, so each thread drops its own after this much of the file.
constexpr int64_t kReadBytes = int64_t{2} << 20;
constexpr int64_t kLeastMappedRows = 16;  // Of so much. For fewer, a call for each row is faster.

}  // namespace

DiskRows::DiskRows(const Path& folder, int64_t rows, int64_t stride, bool rewritten)
    : folder_(folder),
      file_(OpenScratchFile(folder)),
      row_bytes_(stride * int64_t{sizeof(float)}),
      block_rows_(CeilDiv(kWriteBytes, row_bytes_)),
      places_(((rewritten ? 2 : 1) * rows / block_rows_ + 1) * block_rows_) {
  if (rows > kMostRows) {
    throw InputError("a rank would keep {} on disk, and the limit is {}; use more ranks",
                     FormatCount(rows, "row"), FormatCount(kMostRows));
  }
  const int64_t bytes = places_ * row_bytes_;
  if (const auto room = std::filesystem::space(folder).available; std::cmp_less(room, bytes)) {
    throw InputError(
        "{} needs {} on disk, and {} on {} has {}; choose another --tmp-dir, or raise --{}memory",
        rewritten ? "this rank's share of the table" : "a layer", FormatBytes(bytes),
        folder.string(), HostName(), FormatBytes(static_cast<int64_t>(room)),
        rewritten ? "table-" : "");
  }
  const int64_t mapped = CeilDiv(bytes, kReadBytes) * kReadBytes;
  void* start = ftruncate(file_.get(), bytes) == 0
                    ? mmap(nullptr, mapped, PROT_READ, MAP_SHARED, file_.get(), 0)
                    : MAP_FAILED;
  if (start == MAP_FAILED) {
    throw Error("cannot map a file of {} in {}: {}; choose another --tmp-dir", FormatBytes(bytes),
                folder.string(), LastSystemError());
  }
  mapping_ = {static_cast<std::byte*>(start), [mapped](std::byte* at) { munmap(at, mapped); }};
  madvise(start, mapped, MADV_HUGEPAGE);  // Only a hint.
  place_of_.assign(rows, kNowhere);
  taken_.resize(places_);
  block_.resize(block_rows_ * row_bytes_);
}

void DiskRows::Read(std::span<const RowPlace> rows) const {
  struct Copy {
    int64_t offset;
    float* to;
  };
  const int64_t windows = CeilDiv(places_ * row_bytes_, kReadBytes);
  std::vector<int64_t> ends(windows + 1);
  for (const RowPlace& each : rows) ++ends[place_of_[each.row] * row_bytes_ / kReadBytes + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Copy> copies(rows.size());
  for (const RowPlace& each : rows) {
    const int64_t offset = place_of_[each.row] * row_bytes_;
    copies[ends[offset / kReadBytes]++] = {offset, each.values};
  }
  ParallelFor(windows, 1, [&](Range window) {
    const int64_t begin = window.begin == 0 ? 0 : ends[window.begin - 1];
    const int64_t end = ends[window.begin];
    std::byte* file = mapping_.get();
    const int64_t edge = window.end * kReadBytes;
    const bool maps = end - begin >= kLeastMappedRows;
    for (int64_t i = begin; i < end; ++i) {
      const std::byte* ahead = file + copies[std::min(i + 4, end - 1)].offset;
      for (int64_t at = 0; maps && at < row_bytes_; at += 64) __builtin_prefetch(ahead + at);
      const auto [offset, to] = copies[i];
      if (maps && offset + row_bytes_ <= edge) {
        std::memcpy(to, file + offset, row_bytes_);
      } else {
        ReadScratchFile(file_, folder_, offset,
                        {reinterpret_cast<std::byte*>(to), static_cast<size_t>(row_bytes_)});
      }
    }
    if (maps) madvise(file + edge - kReadBytes, kReadBytes, MADV_DONTNEED);
  });
}

// A part of the file that is first read through the mapping may be cached as one huge page, which
// then takes one fault to map, and not dozens.
void DiskRows::CacheUpTo(int64_t end) {
  for (; cached_ < end; cached_ += kReadBytes) {
    madvise(mapping_.get() + cached_, 1, kPopulateRead);
    madvise(mapping_.get() + cached_, kReadBytes, MADV_DONTNEED);
  }
}

void DiskRows::Write(std::span<const RowPlace> rows) {
  for (const RowPlace& each : rows) {
    if (Has(each.row)) taken_[place_of_[each.row]] = false;
  }
  for (auto each = rows.begin(); each != rows.end(); next_ %= places_) {
    const int64_t first = next_;
    int64_t wanted = rows.end() - each;
    for (; wanted > 0 && next_ < std::min(first + block_rows_, places_); ++next_)
      wanted -= taken_[next_] ? 0 : 1;
    const std::span block = std::span(block_).first((next_ - first) * row_bytes_);
    if (rows.end() - each - wanted < next_ - first)
      ReadScratchFile(file_, folder_, first * row_bytes_, block);
    for (int64_t place = first; place < next_; ++place) {
      if (taken_[place]) continue;
      std::memcpy(&block[(place - first) * row_bytes_], each->values, row_bytes_);
      place_of_[each++->row] = static_cast<uint32_t>(place);
      taken_[place] = true;
    }
    CacheUpTo(next_ * row_bytes_);
    WriteScratchFile(file_, folder_, first * row_bytes_, block);
  }
}

}  // namespace mqgnn
