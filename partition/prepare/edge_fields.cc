#include "partition/prepare/edge_fields.h"

#include <algorithm>
#include <cfloat>
#include <cstring>
#include <numeric>
#include <set>

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/progress.h"
#include "common/base/text.h"
#include "partition/prepare/label_leaks.h"
#include "partition/prepare/moments.h"

namespace mqgnn {
namespace {

constexpr size_t kMostLabelFields = 32;

std::vector<int8_t> SplitsOf(const EdgeExamples* examples, Range edges) {
  std::vector<int8_t> splits(edges.size(), Index(Split::kTrain));
  if (examples != nullptr) examples->splits->Read<int8_t>(edges.begin, splits);
  return splits;
}

// Passes each class of each of those edges.
template <class Visit>
void ForEachClass(const EdgeExamples& examples, Range edges, Visit visit) {
  const Column& label = examples.label.value();
  if (label.label_kind() == LabelKind::kClass) {
    for (int64_t edge = edges.begin; const float value : examples.LabelValues(edges)) {
      if (!std::isnan(value)) visit(edge, static_cast<int64_t>(value));
      ++edge;
    }
    return;
  }
  std::vector<uint8_t> marks;
  for (const Range some : Chunks(edges, kBlockBytes / label.width)) {
    marks.resize(some.size() * label.width);
    examples.labels->Read<uint8_t>(some.begin * label.width, marks);
    for (int64_t at = 0; at < std::ssize(marks); ++at) {
      if (marks[at] == 1) visit(some.begin + at / label.width, at % label.width);
    }
  }
}

// In the order of the label's own.
std::vector<int64_t> CommonestClasses(const EdgeExamples& examples) {
  std::vector<int64_t> counts(examples.label.value().categories.size());
  for (const Range edges : Chunks(examples.splits->size(), 1 << 15)) {
    const std::vector<int8_t> splits = SplitsOf(&examples, edges);
    ForEachClass(examples, edges, [&](int64_t edge, int64_t index) {
      counts[index] += splits[edge - edges.begin] == Index(Split::kTrain) ? 1 : 0;
    });
  }
  std::vector<int64_t> classes(counts.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::erase_if(classes, [&](int64_t index) { return counts[index] == 0; });
  std::ranges::stable_sort(classes, std::greater(), [&](int64_t index) { return counts[index]; });
  classes.resize(std::min(classes.size(), kMostLabelFields));
  std::ranges::sort(classes);
  return classes;
}

}  // namespace

EdgeFieldSet::EdgeFieldSet(std::string_view kind, std::vector<FeatureBlock> blocks,
                           const ReadEdges& edges, const EdgeExamples* examples,
                           const LeftOut& left_out, const Recipe& recipe)
    : blocks_(std::move(blocks)),
      rows_(blocks_, edges.list.count()),
      transform_{std::string(kind), edges.type.name} {
  if (recipe.like) {
    if (const Transform* known = recipe.like->Find(kind, edges.type.name)) transform_ = *known;
    if (blocks_.empty() && !transform_.names.empty()) {
      throw InputError("the model of {} takes \"{:.100}\" of the edges, which the input lacks",
                       recipe.like->run, transform_.names[0]);
    }
    rows_.Follow({std::ssize(transform_.names), transform_.names}, recipe.like->run);
  }
  if (width() == 0) return;
  if (kind == kEdgeFeatures) Check(recipe.like ? nullptr : examples, recipe);
  if (kind == kEdgeFeatures && recipe.fill_missing != "none")
    fill_ = {std::string(kFillMissing),
             std::string(kFilledEdges) + edges.type.name,
             {recipe.fill_missing}};
  if (!recipe.like) Fit(examples, left_out(), recipe);
  if (!recipe.like || !fill_) return;
  for (size_t at = 0; at < transform_.names.size(); ++at)
    fill_->values.push_back(recipe.fill_missing == "zero" ? 0 : transform_.values[2 * at]);
  if (const Transform* known = recipe.like->Find(kFillMissing, fill_->column)) fill_ = *known;
}

std::vector<Transform> EdgeFieldSet::transforms() const {
  if (width() == 0) return {};
  return fill_ ? std::vector{*fill_, transform_} : std::vector{transform_};
}

void EdgeFieldSet::Check(const EdgeExamples* examples, const Recipe& recipe) const {
  const bool labelled = examples != nullptr && examples->label;
  LabelLeaks leaks(rows_, labelled ? &*examples->label : nullptr, labelled ? examples->labelled : 0,
                   "leave it out of --edge-feature-columns, or pass none to that");
  rows_.Scan([&](Range edges, std::span<float> values) {
    if (labelled) leaks.Add(edges, values, examples->LabelValues(edges));
    for (int64_t at = 0; at < std::ssize(values); ++at) {
      if (std::isfinite(values[at]) || (std::isnan(values[at]) && recipe.fill_missing != "none"))
        continue;
      const FeatureRows::Feature& feature = rows_.features()[at % width()];
      throw InputError("{}: edge {}, column {} is {}; features must be finite, so correct it{}",
                       feature.block->origin, edges.begin + at / width(), feature.name, values[at],
                       std::isnan(values[at]) ? ", or pass --fill-missing mean or zero" : "");
    }
  });
  leaks.Finish();
}

void EdgeFieldSet::Fit(const EdgeExamples* examples, const std::vector<bool>& left_out,
                       const Recipe& recipe) {
  Progress activity("measuring the edges' values", rows_.count());
  std::vector<Moments> moments(width());
  const bool zeros = fill_ && recipe.fill_missing == "zero";
  rows_.Scan([&](Range edges, std::span<float> values) {
    activity.Reach(edges.end);
    for (int64_t row = 0; const int8_t split : SplitsOf(examples, edges)) {
      const bool trains =
          split == Index(Split::kTrain) && (left_out.empty() || !left_out[edges.begin + row]);
      for (int64_t at = 0; at < width() && trains; ++at) {
        const float value = values[row * width() + at];
        if (!std::isnan(value) || zeros) moments[at].Add(std::isnan(value) ? 0 : value);
      }
      ++row;
    }
  });
  std::set<const FeatureBlock*> large;
  for (int64_t at = 0; at < width(); ++at) {
    if (moments[at].large()) large.insert(rows_.features()[at].block);
  }
  std::vector<bool> kept;
  std::vector<std::string> unseen;
  for (const auto& [name, block, column] : rows_.features()) {
    const Moments& own = moments[kept.size()];
    kept.push_back(block->category_of.empty() || own.mean > 0);
    (kept.back() ? transform_.names : unseen).push_back(name);
    if (!kept.back()) continue;
    const bool scaled =
        recipe.edge_scaling != Scaling::kNone && !own.bits &&
        (recipe.edge_scaling == Scaling::kAll || block->from_table || large.contains(block));
    if (fill_) fill_->values.push_back(zeros ? 0 : own.mean);
    transform_.values.push_back(scaled ? own.mean : 0);
    transform_.values.push_back(scaled && own.variance() > 0 ? std::sqrt(own.variance()) : 1);
  }
  rows_.Keep(kept);
  if (!unseen.empty())
    LogInfo("left out the categories that no training edge has: {:.400}", Join(unseen, ", "));
}

void EdgeFieldSet::Write(Range edges, std::byte* out, int64_t stride) const {
  if (width() == 0) return;
  rows_.Scan(edges, [&](Range some, std::span<float> values) {
    for (const Range row : Chunks(some.size() * width(), width())) {
      for (size_t at = 0; float& value : Within(values, row)) {
        const double mean = transform_.values[2 * at];
        const double raw = !std::isnan(value) ? value : fill_ ? fill_->values[at] : mean;
        const double scaled = (raw - mean) / transform_.values[2 * at++ + 1];
        value = static_cast<float>(std::clamp<double>(scaled, -FLT_MAX, FLT_MAX));
      }
      std::memcpy(out, &values[row.begin], width() * sizeof(float));
      out += stride;
    }
  });
}

FeatureBlock LabelsAsOutcome(const ReadEdges& edges, const EdgeExamples& examples,
                             const Recipe& recipe) {
  const std::string& name = edges.list.values.label_name;
  FeatureBlock block{
      .origin = edges.list.values.labels.origin, .rows = edges.list.count(), .from_table = true};
  const Transform* known =
      recipe.like ? recipe.like->Find(kEdgeOutcomes, edges.type.name) : nullptr;
  for (const std::string& field : known != nullptr ? known->names : block.names) {
    if (ToLower(field).starts_with(ToLower(name) + "=")) block.names.push_back(field);
  }
  if (examples.label ? examples.label->label_kind() == LabelKind::kNumber : block.names.empty()) {
    block.names = {name};
    block.width = 1;
    block.read = [examples](Range rows, float* out) {
      std::ranges::copy(examples.LabelValues(rows), out);
    };
    return block;
  }
  const std::vector<std::string> classes = examples.label.value_or(Column{}).categories;
  for (const int64_t index : recipe.like ? std::vector<int64_t>() : CommonestClasses(examples))
    block.names.push_back(Format("{}={}", name, classes[index]));
  std::vector<int64_t> places(classes.size(), -1);
  for (const std::string& field : block.names) {
    const auto found = std::ranges::find(classes, field.substr(name.size() + 1));
    if (found != classes.end()) places[found - classes.begin()] = block.width;
    ++block.width;
  }
  block.category_of = name;
  block.read = [examples, places, width = block.width](Range rows, float* out) {
    std::fill_n(out, rows.size() * width, 0.0F);
    if (!examples.label) return;
    ForEachClass(examples, rows, [&](int64_t edge, int64_t index) {
      if (places[index] >= 0) out[(edge - rows.begin) * width + places[index]] = 1;
    });
  };
  return block;
}

}  // namespace mqgnn
