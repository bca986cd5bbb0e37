#include "common/tables/spool.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "common/base/error.h"
#include "common/base/scratch_file.h"

namespace mqgnn {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 16;

}  // namespace

Spool::Spool(const Path& folder) : folder_(folder) {}

void Spool::Put(int64_t offset, std::span<const std::byte> bytes) {
  if (!file_) file_ = OpenScratchFile(folder_);
  WriteScratchFile(file_, folder_, offset, bytes);
}

void Spool::Flush() {
  Put(size_ - std::ssize(buffer_), buffer_);
  buffer_.clear();
}

void Spool::AppendBytes(std::span<const std::byte> bytes) {
  if (buffer_.size() + bytes.size() > kBufferBytes) Flush();
  if (bytes.size() >= kBufferBytes) {
    Put(size_, bytes);
  } else {
    buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  }
  size_ += std::ssize(bytes);
}

void Spool::WriteAt(int64_t offset, std::span<const std::byte> bytes) {
  if (offset == size_) return AppendBytes(bytes);
  Flush();
  Put(offset, bytes);
  size_ = std::max(size_, offset + std::ssize(bytes));
}

void Spool::Discard(Range bytes) {
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, bytes.begin, bytes.size());
}

void Spool::ReadBytes(int64_t offset, std::span<std::byte> out) {
  if (!file_ && offset + std::ssize(out) <= size_) {
    std::copy_n(buffer_.begin() + offset, out.size(), out.begin());
    return;
  }
  Flush();
  ReadScratchFile(file_, folder_, offset, out);
}

std::shared_ptr<const FileReader> Spool::Reopen() {
  Flush();
  return std::make_shared<FileReader>(PathThrough(file_));
}

TextSpool::TextSpool(const Path& folder) : bytes_(folder), offsets_(folder) {
  offsets_.Append(std::array{int64_t{0}});
}

void TextSpool::Append(std::string_view text) {
  bytes_.Append(text);
  offsets_.Append(std::array{bytes_.size()});
  ++size_;
}

std::string TextSpool::At(int64_t row) {
  std::array<int64_t, 2> ends{};
  offsets_.Read<int64_t>(row, ends);
  std::string text(ends[1] - ends[0], '\0');
  bytes_.Read<char>(ends[0], text);
  return text;
}

void TextSpool::Scan(const RowVisitor& visit) {
  std::vector<int64_t> offsets;
  std::vector<std::byte> data;
  for (int64_t first = 0; first < size_; first += std::ssize(offsets) - 1) {
    offsets.resize(std::min<int64_t>(size_ - first, 1 << 14) + 1);
    offsets_.Read<int64_t>(first, offsets);
    const int64_t start = offsets[0];
    offsets.erase(std::upper_bound(offsets.begin() + 2, offsets.end(), start + kBlockBytes),
                  offsets.end());
    for (int64_t& offset : offsets) offset -= start;
    data.resize(offsets.back());
    bytes_.Read<std::byte>(start, data);
    visit({{first, first + std::ssize(offsets) - 1}, data, offsets});
  }
}

void TextSpool::ForEach(const std::function<void(int64_t, std::string_view)>& visit) {
  Scan([&](const RowBlock& block) {
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) visit(row, block.text(row));
  });
}

}  // namespace mqgnn
