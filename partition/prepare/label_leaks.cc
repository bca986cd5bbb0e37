#include "partition/prepare/label_leaks.h"

#include <algorithm>
#include <set>

#include "common/base/error.h"

namespace mqgnn {
namespace {

constexpr int64_t kLeastEvidence = 20;  // Among fewer labelled rows, a feature may fit by chance.
constexpr int64_t kMostKeptValues = int64_t{1} << 21;

}  // namespace

LabelLeaks::LabelLeaks(const FeatureRows& rows, const Column* label, int64_t labelled,
                       std::string_view remedy)
    : rows_(rows), remedy_(remedy) {
  if (label == nullptr || label->label_kind() == LabelKind::kSeveral) return;
  const int64_t classes = std::ssize(label->categories);
  if (classes == 1 || classes * rows.width() > kMostKeptValues ||
      labelled < std::max(kLeastEvidence, 2 * classes)) {
    return;
  }
  by_class_.resize(classes);
  for (int64_t at = 0; const FeatureRows::Feature& feature : rows.features()) {
    if (feature.block != nullptr && feature.block->from_table && classes > 0)
      counters_.push_back(at);
    copies_.push_back(at++);
  }
}

void LabelLeaks::Add(Range rows, std::span<const float> values, std::span<const float> labels) {
  for (int64_t place = rows.begin; place < rows.end && !(copies_.empty() && counters_.empty());
       ++place) {
    const std::span row = values.subspan((place - rows.begin) * rows_.width(), rows_.width());
    if (place == 0) first_.assign(row.begin(), row.end());
    std::erase_if(counters_,
                  [&](int64_t at) { return row[at] != first_[at] + static_cast<float>(place); });
    const float label = labels[place - rows.begin];
    if (std::isnan(label)) continue;
    runs_ += label == std::exchange(last_, label) ? 0 : 1;
    if (by_class_.empty()) {
      std::erase_if(copies_, [&](int64_t at) { return row[at] != label; });
      continue;
    }
    std::vector<float>& known = by_class_[static_cast<size_t>(label)];
    if (known.empty()) known.assign(row.begin(), row.end());
    std::erase_if(copies_, [&](int64_t at) { return row[at] != known[at]; });
  }
}

bool LabelLeaks::TellsClassesApart(Range features) const {
  std::set<std::vector<float>> codes;
  for (const std::vector<float>& row : by_class_) {
    if (!row.empty() &&
        !codes.emplace(row.begin() + features.begin, row.begin() + features.end).second)
      return false;
  }
  return true;
}

void LabelLeaks::Finish() const {
  for (const int64_t at : copies_) {
    const auto& [name, block, column] = rows_.features()[at];
    const bool category = !block->category_of.empty();
    // The categories of one column count together.
    const Range together{at, at + (category ? block->width : 1)};
    const auto kept =
        std::ranges::lower_bound(copies_, together.end) - std::ranges::lower_bound(copies_, at);
    if ((category && column > 0) || kept < together.size() || !TellsClassesApart(together))
      continue;
    throw InputError(
        "{}: the feature {} is the label over again, so every score would be perfect; {}",
        block->origin, category ? block->category_of : name,
        block->names.empty() && !block->from_table ? "take that column out" : remedy_);
  }
  if (counters_.empty() || runs_ > std::ssize(by_class_)) return;
  const FeatureRows::Feature& counter = rows_.features()[counters_[0]];
  throw InputError("{}: the feature {} numbers the rows, which are sorted by label; {}",
                   counter.block->origin, counter.name, remedy_);
}

}  // namespace mqgnn
