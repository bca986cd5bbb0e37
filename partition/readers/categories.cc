#include "partition/readers/categories.h"

#include <algorithm>

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/tables/cells.h"

namespace mqgnn {

void Categories::Add(std::string_view value) {
  const std::optional<std::string> whole = WholeNumberIn(value);
  if (whole) value = *whole;
  auto found = seen_.find(value);
  if (found == seen_.end() && !value.empty()) {
    if (std::ssize(seen_) == kMostCategories || value.size() > kLongestName) {
      throw InputError("{}: the column \"{}\" is over the limit of {} categories of {} bytes{}{}",
                       origin_, column_, FormatCount(kMostCategories), kLongestName,
                       remedy_.empty() ? "" : "; ", remedy_);
    }
    found = seen_.emplace(value, static_cast<int32_t>(seen_.size())).first;
  }
  codes_->Append(std::array{found == seen_.end() ? -1 : found->second});
}

FeatureBlock Categories::Block() const {
  FeatureBlock block{.origin = origin_,
                     .rows = codes_->size() / 4,
                     .width = std::ssize(seen_),
                     .category_of = column_};
  std::vector<int64_t> places(seen_.size());
  for (const auto& [value, code] : seen_) {
    places[code] = std::ssize(block.names);
    block.names.push_back(Format("{}={}", column_, value));
  }
  block.read = [spool = codes_, places](Range rows, float* out) {
    std::vector<int32_t> codes(rows.size());
    spool->Read<int32_t>(rows.begin, codes);
    for (const int32_t code : codes) {
      std::fill_n(out, places.size(), 0.0F);
      if (code >= 0) out[places[code]] = 1;
      out += places.size();
    }
  };
  return block;
}

std::vector<FeatureBlock> AsCategories(const FeatureBlock& codes,
                                       std::span<const std::string> columns, const Path& folder) {
  if (codes.width != std::ssize(columns))
    throw InputError("{} has {}; expected {}", codes.origin, FormatCount(codes.width, "column"),
                     columns.size());
  std::vector<Categories> all;
  for (const std::string& column : columns) all.emplace_back(codes.origin, column, folder);
  std::vector<float> values;
  for (const Range rows : Chunks(codes.rows, kBlockBytes / 4 / codes.width)) {
    values.resize(rows.size() * codes.width);
    codes.read(rows, values.data());
    for (size_t at = 0; at < values.size(); ++at)
      all[at % all.size()].Add(std::isnan(values[at]) ? "" : Format("{}", values[at]));
  }
  std::vector<FeatureBlock> blocks(all.size());
  std::ranges::transform(all, blocks.begin(), &Categories::Block);
  return blocks;
}

}  // namespace mqgnn
