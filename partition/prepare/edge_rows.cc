#include "partition/prepare/edge_rows.h"

#include <algorithm>

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "partition/edge_row.h"
#include "partition/prepare/edge_fields.h"
#include "partition/prepare/links.h"

namespace mqgnn {

// What the edges of one type have.
struct TypeValues {
  const ReadEdges* edges = nullptr;
  int64_t first_row = 0;
  bool keeps_weights = true;
  bool is_examples = false;
  std::unique_ptr<EdgeFieldSet> features;
  std::unique_ptr<EdgeFieldSet> outcomes;

  int64_t width() const { return features->width() + outcomes->width(); }
};

namespace {

// Empty if they stay weights.
std::string_view KindOfWeights(const ReadEdges& edges, bool as_features, const Recipe& recipe) {
  const EdgeValues& values = edges.list.values;
  if (!edges.list.has_weights()) return "";
  if (recipe.like) {
    for (const std::string_view kind : {kEdgeFeatures, kEdgeOutcomes}) {
      const Transform* known = recipe.like->Find(kind, edges.type.name);
      if (known != nullptr && std::ranges::count(known->names, values.weight_name) > 0) return kind;
    }
    return "";
  }
  if (values.times) return kEdgeOutcomes;
  return as_features ? kEdgeFeatures : "";
}

// For each of those edges, whether it comes at `end` or after it. Empty if they have no times.
std::vector<bool> LaterThan(const ReadEdges& edges, double end, const Clock& clock) {
  std::vector<bool> later;
  const std::optional<TimeList>& all = edges.list.values.times;
  if (!all) return later;
  for (const Range rows : Chunks(edges.list.count(), kBlockBytes / 8)) {
    std::vector<double> times(rows.size());
    all->Read(rows.begin, times, clock.per_second);
    for (const double time : times) later.push_back(time >= end);
  }
  return later;
}

TypeValues Fit(const ReadEdges& edges, bool timed, bool signs, const EdgeExamples* examples,
               const EdgeFieldSet::LeftOut& left_out, const Recipe& recipe) {
  const EdgeValues& values = edges.list.values;
  std::vector<FeatureBlock> features = values.features;
  std::vector<FeatureBlock> outcomes = values.outcomes;
  const std::string_view weights = KindOfWeights(edges, timed || signs, recipe);
  if (!weights.empty())
    (weights == kEdgeFeatures ? features : outcomes).push_back(edges.list.WeightsAsBlock());
  if (timed && examples != nullptr && values.labels.texts)
    outcomes.push_back(LabelsAsOutcome(edges, *examples, recipe));
  return {.edges = &edges,
          .keeps_weights = weights.empty() && !timed,
          .is_examples = examples != nullptr,
          .features = std::make_unique<EdgeFieldSet>(kEdgeFeatures, std::move(features), edges,
                                                     examples, left_out, recipe),
          .outcomes = std::make_unique<EdgeFieldSet>(kEdgeOutcomes, std::move(outcomes), edges,
                                                     examples, left_out, recipe)};
}

template <class T>
Column Scalar(std::string_view name) {
  return {.name = std::string(name), .dtype = DType::Of<T>()};
}

std::vector<Column> ColumnsOf(const std::optional<Timeline>& timeline,
                              const std::optional<EdgeExamples>& examples,
                              std::span<const TypeValues> types) {
  std::vector<Column> columns;
  if (timeline) columns.push_back(Scalar<double>(kTimeColumn));
  if (timeline && timeline->nodes) columns.push_back(Scalar<double>(kOwnTimeColumn));
  if (timeline || examples) {
    columns.push_back(Scalar<uint8_t>(kReversedColumn));
    columns.push_back(Scalar<int64_t>(kRowColumn));
  }
  if (examples) {
    Column& split = columns.emplace_back(Scalar<int8_t>(kSplitColumn));
    split.categories = {kSplitNames.begin(), kSplitNames.end()};
    split.counts.resize(kSplits.size());
    if (examples->label) columns.push_back(*examples->label);
  }
  Column features{.name = std::string(kFeatureColumn), .dtype = DType::Of<float>(), .width = 0};
  for (const TypeValues& type : types) features.width = std::max(features.width, type.width());
  if (features.width > 0) columns.push_back(features);
  if (timeline) columns.push_back(Scalar<uint32_t>(kBySourceColumn));
  return columns;
}

}  // namespace

class EdgeRows::Writer {
 public:
  Writer(std::vector<TypeValues> types, std::optional<Timeline> timeline,
         std::optional<EdgeExamples> examples, const EdgeRow& row)
      : types_(std::move(types)),
        timeline_(std::move(timeline).value_or(Timeline{})),
        examples_(std::move(examples).value_or(EdgeExamples{})),
        time_(row[kTimeColumn]),
        own_time_(row[kOwnTimeColumn]),
        reversed_(row[kReversedColumn]),
        row_(row[kRowColumn]),
        split_(row[kSplitColumn]),
        label_(row[kLabelColumn]),
        features_(row[kFeatureColumn]),
        blank_(row.bytes()) {
    row_.Set(blank_.data(), int64_t{-1});
    split_.Set(blank_.data(), kNoSplit);
    if (!examples_.label) return;
    const LabelKind kind = examples_.label->label_kind();
    if (kind == LabelKind::kClass) label_.Set(blank_.data(), kNoLabel);
    if (kind == LabelKind::kNumber) label_.Set(blank_.data(), NAN);
    if (kind == LabelKind::kSeveral)
      std::fill_n(&blank_[label_.offset], label_.bytes, std::byte{kUnknownLabel});
  }

  const TypeValues& type(size_t index) const { return types_[index]; }
  int64_t row_bytes() const { return std::ssize(blank_); }

  // Passes the edges of `scan` with their rows, which are blank if `type` is null.
  void Scan(const EdgeScan& scan, const TypeValues* type, const EdgeRowVisitor& visit) const {
    std::vector<std::byte> rows;
    int64_t done = 0;
    scan([&](std::span<const Edge> edges, std::span<const float> weights) {
      for (const Range some : Chunks(std::ssize(edges), kBlockBytes / row_bytes())) {
        rows.resize(some.size() * row_bytes());
        Fill(type, {done + some.begin, done + some.end}, Within(edges, some), rows.data());
        visit(Within(edges, some), weights.empty() ? weights : Within(weights, some), rows);
      }
      done += std::ssize(edges);
    });
  }

  void Reverse(Edge edge, std::byte* row) const {
    reversed_.Set(row, uint8_t{1});
    split_.Set(row, kNoSplit);
    std::memcpy(row + label_.offset, blank_.data() + label_.offset, label_.bytes);
    if (timeline_.nodes) SetTime(row, own_time_.Get<double>(row), edge.target);
  }

 private:
  void SetTime(std::byte* row, double own, Vertex source) const {
    own_time_.Set(row, own);
    time_.Set(row, timeline_.nodes ? std::max(own, (*timeline_.nodes)[source]) : own);
  }

  void Copy(Spool& spool, EdgeRow::Field field, Range places, std::byte* rows) const {
    std::vector<std::byte> values(places.size() * field.bytes);
    spool.Read<std::byte>(places.begin * field.bytes, values);
    for (int64_t i = 0; i < places.size(); ++i)
      std::memcpy(rows + i * row_bytes() + field.offset, &values[i * field.bytes], field.bytes);
  }

  void Fill(const TypeValues* type, Range places, std::span<const Edge> edges,
            std::byte* rows) const {
    std::vector<double> times(edges.size(), kAlways);
    if (type != nullptr) {
      if (const std::optional<TimeList>& own = type->edges->list.values.times)
        own->Read(places.begin, times, timeline_.clock.per_second);
    }
    for (int64_t i = 0; i < places.size(); ++i) {
      std::byte* row = rows + i * row_bytes();
      std::ranges::copy(blank_, row);
      SetTime(row, times[i], edges[i].source);
      if (type != nullptr) row_.Set(row, type->first_row + places.begin + i);
    }
    if (type == nullptr) return;
    if (type->is_examples) Copy(*examples_.splits, split_, places, rows);
    if (type->is_examples && examples_.label) Copy(*examples_.labels, label_, places, rows);
    std::byte* fields = rows + features_.offset;
    type->features->Write(places, fields, row_bytes());
    type->outcomes->Write(places, fields + type->features->width() * sizeof(float), row_bytes());
  }

  std::vector<TypeValues> types_;
  Timeline timeline_;
  EdgeExamples examples_;
  EdgeRow::Field time_, own_time_, reversed_, row_, split_, label_, features_;
  std::vector<std::byte> blank_;
};

EdgeRows::EdgeRows(const ReadGraph& read, const std::optional<Timeline>& timeline,
                   const std::optional<EdgeExamples>& examples, const Recipe& recipe,
                   GraphInfo& info)
    : starts_(FirstNodes(read)), drops_loops_(recipe.drops_all_loops) {
  const bool signs = std::ranges::any_of(
      read.edges, [](const ReadEdges& edges) { return edges.list.has_negative_weights(); });
  if (signs && !timeline && !recipe.like)
    LogInfo("some weights are negative, so the weights are a feature of the edges");
  std::vector<TypeValues> types;
  for (int64_t rows = 0; const ReadEdges& edges : read.edges) {
    const bool own = examples && examples->index == types.size();
    const auto left_out = [&, index = types.size()] {
      if (!examples) return DrawnOut(read, recipe, index);
      if (own || !timeline || !examples->training_end) return std::vector<bool>();
      return LaterThan(edges, *examples->training_end, timeline->clock);
    };
    TypeValues& type = types.emplace_back(
        Fit(edges, timeline.has_value(), signs, own ? &*examples : nullptr, left_out, recipe));
    type.first_row = std::exchange(rows, rows + edges.list.count());
    for (const EdgeFieldSet* fields : {type.features.get(), type.outcomes.get()}) {
      std::ranges::copy(fields->transforms(), std::back_inserter(info.transforms));
    }
  }
  if (!recipe.label_delay.empty() &&
      std::ranges::count(info.transforms, kEdgeOutcomes, &Transform::kind) == 0) {
    throw InputError(
        "--label-delay is for the labels and outcomes of edges, and these have none; pass "
        "--edge-label-column or --outcome-columns");
  }
  info.edge_columns = ColumnsOf(timeline, examples, types);
  writer_ =
      std::make_shared<Writer>(std::move(types), timeline, examples, EdgeRow(info.edge_columns));
}

EdgeSet EdgeRows::SetOf(size_t index) const {
  const TypeValues& type = writer_->type(index);
  const ReadEdges& edges = *type.edges;
  EdgeSet set = edges.AsSet(starts_);
  set.weighted &= type.keeps_weights;
  if (!set.weighted) {
    set.scan = [all = set.scan](const EdgeVisitor& visit) {
      all([&](std::span<const Edge> some, std::span<const float>) { visit(some, {}); });
    };
  }
  set.events = edges.list.values.events;
  set.keeps_loops = edges.of_rows || ((set.events || edges.is_relation) && !drops_loops_);
  const bool has_rows = writer_->row_bytes() > 0;
  set.parallel = edges.repeats.empty()
                     ? set.events || type.width() > 0 || (has_rows && set.weighted)
                     : edges.repeats == "keep";
  set.parallel_if_weights_differ = edges.repeats.empty();
  if (!has_rows) return set;
  set.scan_rows = [writer = writer_, &type, scan = set.scan](const EdgeRowVisitor& visit) {
    writer->Scan(scan, &type, visit);
  };
  set.reverse_row = [writer = writer_](Edge edge, std::byte* row) { writer->Reverse(edge, row); };
  return set;
}

void EdgeRows::AddBlankRows(EdgeSet& set) const {
  set.scan_rows = [writer = writer_, scan = set.scan](const EdgeRowVisitor& visit) {
    writer->Scan(scan, nullptr, visit);
  };
}

}  // namespace mqgnn
