#include "partition/prepare/label_leaks.h"

#include <algorithm>
#include <set>

#include "common/base/error.h"

namespace mqgnn {
namespace {

constexpr int64_t kLeastEvidence = 20;  // Among fewer labelled nodes, a feature may fit by chance.
constexpr int64_t kMostKeptValues = int64_t{1} << 21;

}  // namespace

LabelLeaks::LabelLeaks(const FeatureRows& rows, const Labels& labels)
    : rows_(rows), labels_(labels) {
  const int64_t classes = labels.has_classes() ? std::ssize(labels.column->column.categories) : 0;
  if (labels.values.empty() || classes == 1 || classes * rows.width() > kMostKeptValues ||
      std::ranges::count(labels.labelled, true) < std::max(kLeastEvidence, 2 * classes)) {
    return;
  }
  by_class_.resize(classes);
  for (int64_t at = 0; const FeatureRows::Feature& feature : rows.features()) {
    if (feature.block != nullptr && feature.block->from_table && classes > 0)
      counters_.push_back(at);
    copies_.push_back(at++);
  }
}

void LabelLeaks::Add(Range nodes, std::span<const float> values) {
  for (int64_t node = nodes.begin; node < nodes.end && !(copies_.empty() && counters_.empty());
       ++node) {
    const std::span row = values.subspan((node - nodes.begin) * rows_.width(), rows_.width());
    if (node == 0) first_.assign(row.begin(), row.end());
    std::erase_if(counters_,
                  [&](int64_t at) { return row[at] != first_[at] + static_cast<float>(node); });
    if (!labels_.labelled[node]) continue;
    const float label = labels_.values[node];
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

bool LabelLeaks::IsSorted() const {
  std::vector<float> runs;
  for (size_t node = 0; node < labels_.values.size() && runs.size() <= by_class_.size(); ++node) {
    if (labels_.labelled[node] && (runs.empty() || runs.back() != labels_.values[node]))
      runs.push_back(labels_.values[node]);
  }
  return runs.size() <= by_class_.size();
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
        block->names.empty() && !block->from_table ? "take that column out"
                                                   : "list it in --ignore-columns");
  }
  if (counters_.empty() || !IsSorted()) return;
  const FeatureRows::Feature& counter = rows_.features()[counters_[0]];
  throw InputError(
      "{}: the feature {} numbers the rows, which are sorted by label; list it in --ignore-columns",
      counter.block->origin, counter.name);
}

}  // namespace mqgnn
