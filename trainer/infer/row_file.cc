#include "trainer/infer/row_file.h"

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/parallel.h"
#include "common/base/scratch_file.h"

namespace mqgnn {
namespace {

constexpr int64_t kLongestRead = 256 << 10;
constexpr int64_t kLongestGap = 4 << 10;  // Reading it costs about as much as one more call.

}  // namespace

RowFile::RowFile(int64_t rows, int64_t width, Room room)
    : width_(width), folder_(std::move(room.folder)) {
  const int64_t bytes = rows * width * 4;
  if (bytes <= room.memory) {
    values_ = Array<float>(rows * width);
    return;
  }
  file_ = OpenScratchFile(folder_);
  disk_bytes_ = bytes;
  if (const auto free = std::filesystem::space(folder_).available; std::cmp_less(free, bytes)) {
    throw InputError(
        "a layer's rows need {} on disk, and {} on {} has {}; choose another --tmp-dir, or raise "
        "--memory",
        FormatBytes(bytes), folder_.string(), HostName(), FormatBytes(static_cast<int64_t>(free)));
  }
}

void RowFile::Write(int64_t first, MatrixView<const float> rows) {
  const std::span values(rows.data, rows.rows * width_);
  if (file_) return WriteScratchFile(file_, folder_, first * width_ * 4, std::as_bytes(values));
  std::ranges::copy(values, values_.begin() + first * width_);
}

void RowFile::Read(std::span<const Wanted> rows) const {
  const int64_t most = CeilDiv(kLongestRead, width_ * 4);
  ParallelFor(std::ssize(rows), 4 * most, [&](Range piece) {
    if (!file_) {
      for (const auto [row, to] : rows.subspan(piece.begin, piece.size()))
        std::copy_n(&values_[row * width_], width_, to);
      return;
    }
    Array<float> block(most * width_);
    for (int64_t begin = piece.begin, end = begin + 1; begin < piece.end; begin = end++) {
      const int64_t first = rows[begin].row;
      while (end < piece.end && rows[end].row - first < most &&
             (rows[end].row - rows[end - 1].row - 1) * width_ * 4 <= kLongestGap)
        ++end;
      const std::span read = block.span().first((rows[end - 1].row + 1 - first) * width_);
      ReadScratchFile(file_, folder_, first * width_ * 4, std::as_writable_bytes(read));
      for (const auto [row, to] : rows.subspan(begin, end - begin))
        std::copy_n(&read[(row - first) * width_], width_, to);
    }
  });
}

}  // namespace mqgnn
