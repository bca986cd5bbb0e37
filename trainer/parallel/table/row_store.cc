#include "trainer/parallel/table/row_store.h"

#include "common/base/chunks.h"
#include "common/base/parallel.h"

namespace mqgnn {

RowStore::RowStore(Options options) : options_(std::move(options)) {
  const int64_t line_bytes = width() * int64_t{sizeof(float)} + int64_t{sizeof(Line)};
  int64_t lines = options_.rows;
  if (lines * line_bytes > options_.memory) {
    disk_ =
        std::make_unique<DiskRows>(options_.folder, options_.rows, width(), bool{options_.fresh});
    const int64_t room = options_.fresh ? options_.memory - DiskRows::MemoryFor(options_.rows) : 0;
    lines = std::max<int64_t>(0, room) / line_bytes;
  }
  lines_.resize(lines);
  values_ = Array<float>(lines * width());
}

void RowStore::Read(std::span<const RowPlace> rows) {
  const auto is_kept = [&](int64_t row) {
    return !lines_.empty() && lines_[row % std::ssize(lines_)].row == row;
  };
  ParallelFor(std::ssize(rows), 1024, [&](Range some) {
    for (const auto [row, values] : Within(rows, some)) {
      if (is_kept(row)) {
        std::copy_n(ValuesOf(row), width(), values);
      } else if (!disk_ || !disk_->Has(row)) {
        options_.fresh(row, values);
      }
    }
  });
  std::vector<RowPlace> on_disk;
  std::ranges::copy_if(rows, std::back_inserter(on_disk), [&](const RowPlace& each) {
    return disk_ && disk_->Has(each.row) && !is_kept(each.row);
  });
  if (on_disk.empty()) return;
  disk_->Read(on_disk);
  disk_rows_ += std::ssize(on_disk);
}

void RowStore::Write(int64_t first, MatrixView<const float> rows) {
  std::vector<RowPlace> places(rows.rows);
  for (int64_t i = 0; i < rows.rows; ++i) places[i] = {first + i, const_cast<float*>(rows.row(i))};
  Write(places);
}

void RowStore::Write(std::span<const RowPlace> rows) {
  if (lines_.empty()) return rows.empty() ? void() : disk_->Write(rows);
  constexpr int64_t kMostCredit = 3;
  // Kept rows go first, so that none leaves its line with old values.
  std::vector<RowPlace> others;
  for (const RowPlace& each : rows) {
    Line& line = lines_[each.row % std::ssize(lines_)];
    if (line.row >= 0 && line.row != each.row) {
      others.push_back(each);
      continue;
    }
    line = {each.row, std::min<int64_t>(line.credit + 1, kMostCredit)};
    std::copy_n(each.values, width(), ValuesOf(each.row));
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
    leaving.push_back({line.row, ValuesOf(each.row)});
    coming.push_back(each);
    line.credit = -1;  // Promised.
  }
  if (!leaving.empty()) disk_->Write(leaving);
  for (const RowPlace& each : coming) {
    lines_[each.row % std::ssize(lines_)] = {each.row, 0};
    std::copy_n(each.values, width(), ValuesOf(each.row));
  }
}

}  // namespace mqgnn
