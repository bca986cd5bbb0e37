#include "trainer/parallel/table/row_store.h"

namespace mqgnn {

RowStore::RowStore(Options options) : options_(std::move(options)) {
  const int64_t line_bytes = options_.stride * int64_t{sizeof(float)} + int64_t{sizeof(Line)};
  int64_t lines = options_.rows;
  if (lines * line_bytes > options_.memory) {
    disk_.emplace(options_.folder, options_.rows, options_.stride);
    lines = std::max<int64_t>(0, options_.memory - DiskRows::MemoryFor(options_.rows)) / line_bytes;
  }
  lines_.resize(lines);
  values_ = Array<float>(lines * options_.stride);
}

void RowStore::Read(std::span<const RowPlace> rows) {
  std::vector<RowPlace> on_disk;
  for (const RowPlace& each : rows) {
    const int64_t line = lines_.empty() ? -1 : each.row % std::ssize(lines_);
    if (line >= 0 && lines_[line].row == each.row) {
      std::copy_n(&values_[line * options_.stride], options_.stride, each.values);
    } else if (disk_ && disk_->Has(each.row)) {
      on_disk.push_back(each);
    } else {
      options_.fresh(each.row, each.values);
    }
  }
  if (on_disk.empty()) return;
  disk_->Read(on_disk);
  disk_rows_ += std::ssize(on_disk);
}

void RowStore::Write(std::span<const RowPlace> rows) {
  if (lines_.empty()) return rows.empty() ? void() : disk_->Write(rows);
  constexpr int64_t kMostCredit = 3;
  const auto values_of = [&](int64_t row) {
    return &values_[row % std::ssize(lines_) * options_.stride];
  };
  // Kept rows go first, so that none leaves its line with old values.
  std::vector<RowPlace> others;
  for (const RowPlace& each : rows) {
    Line& line = lines_[each.row % std::ssize(lines_)];
    if (line.row >= 0 && line.row != each.row) {
      others.push_back(each);
      continue;
    }
    line = {each.row, std::min<int64_t>(line.credit + 1, kMostCredit)};
    std::copy_n(each.values, options_.stride, values_of(each.row));
  }
  std::vector<RowPlace> leaving;
  std::vector<RowPlace> coming;
  for (const RowPlace& each : others) {
    Line& line = lines_[each.row % std::ssize(lines_)];
    if (line.credit != 0) {
      line.credit -= line.credit > 0 ? 1 : 0;
      leaving.push_back(each);
      continue;
    }
    leaving.push_back({line.row, values_of(each.row)});
    coming.push_back(each);
    line.credit = -1;  // Promised.
  }
  if (!leaving.empty()) disk_->Write(leaving);
  for (const RowPlace& each : coming) {
    lines_[each.row % std::ssize(lines_)] = {each.row, 0};
    std::copy_n(each.values, options_.stride, values_of(each.row));
  }
}

}  // namespace mqgnn
