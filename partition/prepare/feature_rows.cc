#include "partition/prepare/feature_rows.h"

#include <algorithm>
#include <map>

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/tables/cells.h"

namespace mqgnn {

FeatureRows::FeatureRows(std::span<const FeatureBlock> blocks, int64_t count)
    : blocks_(blocks), count_(count), as_read_(blocks.size() == 1) {
  for (const FeatureBlock& block : blocks) {
    RequireWidth(width() + block.width, block.origin);
    named_ |= !block.names.empty() || !block.category_of.empty();
    for (int64_t column = 0; column < block.width; ++column) {
      features_.push_back(
          {block.names.empty() ? std::to_string(column) : block.names[column], &block, column});
    }
  }
}

bool FeatureRows::MayLack(const std::string& name) const {
  return std::ranges::any_of(blocks_, [&](const FeatureBlock& block) {
    if (block.open_ended) return ParseInteger(name).has_value();
    return !block.category_of.empty() &&
           ToLower(name).starts_with(ToLower(block.category_of) + "=");
  });
}

void FeatureRows::Keep(const std::vector<bool>& wanted) {
  for (size_t i = 0; const Feature& feature : std::exchange(features_, {})) {
    if (wanted[i++]) features_.push_back(feature);
  }
  as_read_ &= features_.size() == wanted.size();
}

void FeatureRows::Follow(const Fitted::Features& model, const std::string& run) {
  std::vector<std::string> wanted = model.names;
  const bool by_place = wanted.empty() || !named_;
  if (by_place ? width() == model.count : std::ranges::equal(features_, wanted, {}, &Feature::name))
    return;
  if (by_place && model.count > 0 && !std::ranges::any_of(blocks_, &FeatureBlock::open_ended)) {
    throw InputError("the model of {} takes {}, but the input has {}", run,
                     FormatCount(model.count, "feature"), width());
  }
  RequireWidth(model.count, run);
  while (std::ssize(wanted) < model.count) wanted.push_back(std::to_string(wanted.size()));

  // Headings are matched in any letter case, and categories as they are written.
  const auto key_of = [](const std::string& name) {
    const size_t end = std::min(name.find('='), name.size());
    const std::string value = name.substr(std::min(end + 1, name.size()));
    return ToLower(name.substr(0, end + 1)) + WholeNumberIn(value).value_or(value);
  };
  std::multimap<std::string, Feature> offered;
  for (const Feature& feature : std::exchange(features_, {}))
    offered.emplace(key_of(feature.name), feature);
  for (const std::string& name : wanted) {
    const auto [first, end] = offered.equal_range(key_of(name));
    if (first == end && !MayLack(name)) {
      throw InputError("the model of {} takes the feature \"{}\", which the input lacks", run,
                       name);
    }
    features_.push_back(first == end ? Feature{name} : offered.extract(first).mapped());
    features_.back().name = name;
  }
  as_read_ = false;
  if (offered.empty()) return;
  std::multimap<std::string, std::string> known;  // By their lower case.
  for (const std::string& name : wanted) known.emplace(ToLower(name), name);
  // As in codes, where that is all that tells two apart.
  const bool case_matters = std::ranges::adjacent_find(known, {}, [](const auto& each) {
                              return each.first;
                            }) != known.end();
  std::vector<std::string> unused;
  for (const auto& [key, feature] : offered) {
    unused.push_back(feature.name);
    if (const auto alike = known.find(ToLower(feature.name));
        alike != known.end() && !feature.block->category_of.empty() && !case_matters) {
      throw InputError("{}: the model of {} knows {:.100} as {:.100}; write it so",
                       feature.block->origin, run, feature.name, alike->second);
    }
    if (feature.block->category_of.empty() ||
        std::ranges::count(features_, feature.block, &Feature::block) > 0)
      continue;
    throw InputError(
        "{}: the model of {} knows no value of the column \"{}\", such as {:.100}; write them as "
        "it had them, or leave the cells empty",
        feature.block->origin, run, feature.block->category_of, feature.name);
  }
  LogInfo("left out {} that the model does not know: {:.400}",
          FormatCount(std::ssize(unused), "feature"), Join(unused, ", "));
}

void FeatureRows::Scan(Range wanted, const Visitor& visit) const {
  int64_t widest = std::max<int64_t>(width(), 1);
  std::map<const FeatureBlock*, std::vector<std::pair<int64_t, int64_t>>> moves;  // From and to.
  for (int64_t to = 0; !as_read_ && to < width(); ++to)
    moves[features_[to].block].emplace_back(features_[to].column, to);
  for (const FeatureBlock& block : blocks_) widest = std::max(widest, block.width);
  const int64_t at_once = CeilDiv(kBlockBytes / 4, widest);
  std::vector<float> values;
  std::vector<float> read;
  for (const Range rows : Chunks(wanted, at_once)) {
    values.assign(rows.size() * width(), 0);
    for (const FeatureBlock& block : blocks_) {
      const Range present{rows.begin, std::min(rows.end, block.rows)};
      if (present.size() <= 0 || block.width == 0) continue;
      read.resize(as_read_ ? 0 : present.size() * block.width);
      block.read(present, as_read_ ? values.data() : read.data());
      const std::vector<std::pair<int64_t, int64_t>>& own = moves[&block];
      for (int64_t row = 0; row < present.size() && !as_read_; ++row) {
        for (const auto& [from, to] : own)
          values[row * width() + to] = read[row * block.width + from];
      }
    }
    visit(rows, values);
  }
}

}  // namespace mqgnn
