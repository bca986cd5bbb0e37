#include "partition/prepare/text_columns.h"

#include "common/base/text.h"

namespace mqgnn {
namespace {

void ScanRows(const TextScan& scan, bool as_integers, const RowVisitor& visit) {
  std::string data;
  std::vector<int64_t> offsets = {0};
  int64_t done = 0;
  const auto flush = [&] {
    const int64_t first = std::exchange(done, done + std::ssize(offsets) - 1);
    visit({{first, done}, std::as_bytes(std::span(data)), offsets});
    data.clear();
    offsets.resize(1);
  };
  scan([&](std::string_view text) {
    const int64_t number = as_integers ? ParseInteger(text).value_or(0) : 0;
    data += as_integers ? std::string_view(reinterpret_cast<const char*>(&number), sizeof(number))
                        : text;
    offsets.push_back(std::ssize(data));
    if (std::ssize(data) + 8 * std::ssize(offsets) >= kBlockBytes) flush();
  });
  flush();
}

}  // namespace

NodeColumn TextColumn(std::string name, const TextScan& scan) {
  int64_t bytes = 0;
  scan([&](std::string_view text) { bytes += std::ssize(text); });
  return {{.name = std::move(name), .ragged = true},
          [scan](const RowVisitor& visit) { ScanRows(scan, false, visit); },
          bytes};
}

NodeColumn IdColumn(std::string name, const TextScan& scan) {
  bool integers = true;
  int64_t bytes = 0;
  scan([&](std::string_view text) {
    integers = integers && std::to_string(ParseInteger(text).value_or(0)) == text;
    bytes += sizeof(int64_t);
  });
  if (!integers) return TextColumn(std::move(name), scan);
  return {{.name = std::move(name), .dtype = DType::Of<int64_t>()},
          [scan](const RowVisitor& visit) { ScanRows(scan, true, visit); },
          bytes};
}

}  // namespace mqgnn
