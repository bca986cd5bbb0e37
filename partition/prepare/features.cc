#include "partition/prepare/features.h"

#include <algorithm>
#include <cmath>

#include "common/base/array.h"
#include "common/base/error.h"
#include "common/base/float16.h"
#include "common/base/log.h"
#include "common/graph/packed_features.h"
#include "common/graph/row_transform.h"
#include "partition/phase.h"
#include "partition/prepare/feature_rows.h"

namespace mqgnn {
namespace {

// Of one feature, by Welford's method.
struct Moments {
  void Add(double value) {
    const double step = value - mean;
    mean += step / static_cast<double>(++count);
    squares += step * (value - mean);
  }

  int64_t count = 0;
  double mean = 0;
  double squares = 0;
};

class FeatureColumn {
 public:
  FeatureColumn(const NodeSet& nodes, const Recipe& recipe)
      : nodes_(nodes), rows_(nodes), recipe_(recipe) {
    if (recipe.like) rows_.Follow(*recipe.like);
  }

  const FeatureRows& rows() const { return rows_; }

  std::vector<Transform> Fit(const std::string& name) {
    const bool measure = recipe_.standardize || recipe_.fill_missing == "mean" ||
                         std::ranges::any_of(nodes_.features, &FeatureBlock::gaps_expected);
    std::vector<Moments> moments(rows_.width());
    const int64_t gaps = Survey(measure, moments);
    std::vector<Transform> transforms;
    const auto add = [&](std::string_view kind, std::vector<std::string> names,
                         std::vector<double> values) {
      const Transform* fitted = recipe_.like ? recipe_.like->Find(kind) : nullptr;
      transforms.push_back({std::string(kind), name, std::move(names), std::move(values)});
      if (fitted != nullptr) transforms.back() = *fitted;
      return transforms.back().values;
    };
    if (const auto columns = CategoricalColumns(); !columns.empty())
      add(kCategoricalColumns, columns, {});
    if (gaps > 0 || recipe_.fill_missing != "none") {
      const std::string how = recipe_.fill_missing == "zero" ? "zero" : "mean";
      std::vector<double> values(moments.size());
      if (how == "mean") std::ranges::transform(moments, values.begin(), &Moments::mean);
      fill_ = add(kFillMissing, {how}, values);
      LogInfo("filled {} in {} with {}", FormatCount(gaps, "gap"), name,
              how == "mean" ? "each column's mean" : how);
    }
    if (recipe_.standardize) add(kStandardize, {}, Scaling(moments));
    if (recipe_.normalize_rows) add(kNormalizeRows, {}, {});
    if (recipe_.float16) add(kToFloat16, {}, {});
    if (recipe_.binary) add(kToBinary, Names(), {});
    transform_ = RowTransform(transforms, name);
    if (recipe_.float16 || recipe_.standardize) Scan([](const RowBlock&) {});  // Checks the range.
    return transforms;
  }

  void Scan(const RowVisitor& visit) const {
    std::vector<Float16> halves;
    rows_.Scan([&](Range rows, std::span<float> values) {
      for (int64_t row = 0; row < rows.size(); ++row)
        transform_.Apply(values.subspan(row * rows_.width(), rows_.width()));
      if (recipe_.float16 || recipe_.standardize) RequireRange(rows, values);
      if (recipe_.binary) return visit({rows, std::as_bytes(Pack(rows.size(), values).span())});
      if (!recipe_.float16) return visit({rows, std::as_bytes(values)});
      halves.resize(values.size());
      std::ranges::transform(values, halves.begin(), [](float value) {
        return std::bit_cast<Float16>(static_cast<_Float16>(value));
      });
      visit({rows, std::as_bytes(std::span(halves))});
    });
  }

  // Empty texts, if the input did not name them.
  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const FeatureRows::Feature& feature : rows_.features())
      names.push_back(rows_.named() ? feature.name : "");
    return names;
  }

 private:
  Array<uint32_t> Pack(int64_t count, std::span<const float> values) const {
    const int64_t width = rows_.width();
    Array<uint32_t> packed(count * PackedWidth(width));
    for (int64_t row = 0; row < count; ++row)
      PackRow(values.subspan(row * width, width), &packed[row * PackedWidth(width)]);
    return packed;
  }

  [[noreturn]] void Refuse(Range rows, size_t at, float value, std::string_view advice) const {
    const FeatureRows::Feature& feature = rows_.features()[at % rows_.width()];
    throw InputError("{}: node {}, column {} is {}; {}",
                     feature.block != nullptr ? feature.block->origin : "features",
                     nodes_.IdOf(rows.begin + static_cast<int64_t>(at) / rows_.width()),
                     feature.name, value, advice);
  }

  void RequireRange(Range rows, std::span<const float> values) const {
    const float largest = recipe_.float16 ? kLargestFloat16 : std::numeric_limits<float>::max();
    for (size_t at = 0; at < values.size(); ++at) {
      if (std::abs(values[at]) <= largest) continue;
      Refuse(rows, at, values[at],
             recipe_.float16
                 ? "16 bits hold at most 65504, so pass --standardize, or leave out --float16"
                 : "it is too far from the mean to be scaled");
    }
  }

  // Refuses what is not a number, and counts the gaps that are to be filled.
  int64_t Survey(bool measure, std::vector<Moments>& moments) const {
    Phase phase("checking features", nodes_.count());
    int64_t gaps = 0;
    rows_.Scan([&](Range rows, std::span<float> values) {
      phase.Reach(rows.end);
      const auto is_finite = [](float value) {
        return std::abs(value) <= std::numeric_limits<float>::max();
      };
      if (!measure && std::ranges::count_if(values, is_finite) == std::ssize(values)) return;
      for (size_t at = 0, column = 0; at < values.size();
           ++at, column = column + 1 == moments.size() ? 0 : column + 1) {
        if (is_finite(values[at])) {
          moments[column].Add(values[at]);
          continue;
        }
        if (std::isinf(values[at]))
          Refuse(rows, at, values[at], "features must be finite 32-bit numbers");
        if (recipe_.fill_missing == "none" && !rows_.features()[column].block->gaps_expected) {
          Refuse(
              rows, at, values[at],
              "features must be finite, so give it a value, or pass --fill-missing mean or zero");
        }
        ++gaps;
      }
    });
    return gaps;
  }

  std::vector<std::string> CategoricalColumns() const {
    std::vector<std::string> columns;
    for (const FeatureBlock& block : nodes_.features) {
      if (!block.category_of.empty()) columns.push_back(block.category_of);
    }
    return columns;
  }

  // The mean and the standard deviation of each feature in turn, once its gaps are filled.
  std::vector<double> Scaling(const std::vector<Moments>& moments) const {
    std::vector<double> scaling;
    const auto nodes = static_cast<double>(nodes_.count());
    for (size_t column = 0; column < moments.size(); ++column) {
      const FeatureBlock* block = rows_.features()[column].block;
      const Moments& present = moments[column];
      const double missing = 1 - static_cast<double>(present.count) / nodes;
      const double step = fill_.empty() ? 0 : fill_[column] - present.mean;
      const double variance = present.squares / nodes + step * step * missing * (1 - missing);
      // A 0 and a 1 have the same sign, so they are centred too before they are packed.
      const bool one_hot = block == nullptr || (!block->category_of.empty() && !recipe_.binary);
      if (std::abs(present.mean) > 0x1p24 && std::sqrt(variance) < 1e-5 * std::abs(present.mean)) {
        LogWarning(
            "the feature {} varies only in digits that 32 bits round; subtract about {:.0f} first",
            rows_.features()[column].name, present.mean);
      }
      scaling.push_back(one_hot ? 0 : present.mean + step * missing);
      scaling.push_back(one_hot || variance == 0 ? 1 : std::sqrt(variance));
    }
    return scaling;
  }

  const NodeSet& nodes_;
  FeatureRows rows_;
  const Recipe& recipe_;
  std::vector<double> fill_;
  RowTransform transform_;
};

}  // namespace

std::optional<NodeColumn> PrepareFeatures(const NodeSet& nodes, const std::string& name,
                                          const Recipe& recipe,
                                          std::vector<Transform>& transforms) {
  const auto features = std::make_shared<FeatureColumn>(nodes, recipe);
  const FeatureRows& rows = features->rows();
  if (rows.width() == 0) return std::nullopt;
  std::ranges::move(features->Fit(name), std::back_inserter(transforms));
  Column column{.name = name,
                .dtype = recipe.float16 ? kFloat16Type : DType::Of<float>(),
                .width = rows.width()};
  if (recipe.binary) {
    column.dtype = DType::Of<uint32_t>();
    column.width = PackedWidth(rows.width());
  } else if (rows.named()) {
    column.field_names = features->Names();
  }
  return NodeColumn{column, [features](const RowVisitor& visit) { features->Scan(visit); },
                    nodes.count() * column.row_bytes()};
}

}  // namespace mqgnn
