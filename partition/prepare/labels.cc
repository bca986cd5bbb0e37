#include "partition/prepare/labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "partition/readers/categories.h"
#include "partition/readers/cells.h"

namespace mqgnn {
namespace {

constexpr int64_t kBytesPerClass = 512;  // With its copies in the manifest, but without its name.
constexpr int64_t kLeastNames = 20;      // With fewer nodes, each may well have a class of its own.

bool IsNoLabel(std::string_view text) {
  return IsMissing(text) && ToLower(text) != "none";
}  // "none" is a common class.

// pandas writes whole numbers as 3.0 in a column that has gaps.
std::string_view WithoutZeroFraction(std::string_view name) {
  return name.ends_with(".0") && ParseInteger(name.substr(0, name.size() - 2))
             ? name.substr(0, name.size() - 2)
             : name;
}

// The length of a list of nothing but 0 and 1, and else 0.
size_t IndicatorsIn(std::string_view text) {
  if (!IsBracketed(text)) return 0;
  const std::vector<std::string_view> items = SplitList(text, ",;|");
  const auto is_bit = [](std::string_view item) {
    return WithoutZeroFraction(item) == "0" || WithoutZeroFraction(item) == "1";
  };
  return std::ranges::all_of(items, is_bit) ? items.size() : 0;
}

class LabelColumn {
 public:
  LabelColumn(const NodeSet& nodes, const Workspace& workspace)
      : nodes_(nodes), labels_(nodes.labels), workspace_(workspace) {}

  // Empties `labelled` if the texts turn out to be no labels.
  Column Fit(const Recipe& recipe, std::vector<bool>& labelled) {
    Survey(labelled);
    if (kind_ == LabelKind::kSeveral) FindIndicators();
    if (kind_ == LabelKind::kNumber) {
      Scan([](const RowBlock&) {});  // Checks each.
      LogInfo("{}: the labels are numbers to predict; --label-kind class makes them classes",
              labels_.origin);
      return {.dtype = DType::Of<float>()};
    }
    if (!CountClasses(std::ranges::count(labelled, true))) {
      LogInfo(
          "{}: the label column is not used, as it names the nodes; --label-column makes it "
          "classes",
          labels_.origin);
      labelled.assign(labelled.size(), false);
      return {};
    }
    Column column = NumberClasses(recipe);
    column.dtype = kind_ == LabelKind::kSeveral ? DType::Of<uint8_t>() : DType::Of<int32_t>();
    column.width = kind_ == LabelKind::kSeveral ? std::max<int64_t>(std::ssize(classes_), 1) : 1;
    if (kind_ == LabelKind::kSeveral) {
      LogInfo("{}: each node has several labels; --label-kind class takes each cell as one",
              labels_.origin);
    } else if (classes_.size() == 1) {
      LogWarning("all labelled nodes have the same class");
    }
    return column;
  }

  void Scan(const RowVisitor& visit) const {
    const size_t row_bytes =
        kind_ == LabelKind::kSeveral ? std::max<size_t>(classes_.size(), 1) : 4;
    std::vector<std::byte> data;
    int64_t first = 0;
    ForEach([&](int64_t node, std::string_view text) {
      data.resize(data.size() + row_bytes);
      Encode(node, text, std::span(data).last(row_bytes));
      if (std::ssize(data) < kBlockBytes && node + 1 < nodes_.count()) return;
      visit({{std::exchange(first, node + 1), node + 1}, data});
      data.clear();
    });
  }

 private:
  struct Class {
    int32_t index = -1;
    int64_t nodes = 0;
  };

  void ForEach(const std::function<void(int64_t, std::string_view)>& visit) const {
    labels_.texts->ForEach([&](int64_t node, std::string_view text) { visit(node, Trim(text)); });
    for (int64_t node = labels_.texts->size(); node < nodes_.count(); ++node) visit(node, "");
  }

  std::vector<std::string_view> ClassesIn(std::string_view text) const {
    if (IsNoLabel(text)) return {};
    std::vector names =
        kind_ == LabelKind::kSeveral || !places_.empty()
            ? SplitList(text, IsBracketed(text) || labels_.kind == "several" ? ",;|" : ";|")
            : std::vector{text};
    std::ranges::transform(names, names.begin(), WithoutZeroFraction);
    if (!places_.empty()) {
      for (size_t i = 0; i < names.size(); ++i)
        names[i] = names[i] == "1" ? places_[i] : std::string_view();
      std::erase(names, "");
    }
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
    return names;
  }

  void Survey(std::vector<bool>& labelled) {
    std::map<std::string, int64_t> missing;
    bool lists = false;
    bool words = false;
    bool fractions = false;
    ForEach([&](int64_t node, std::string_view text) {
      if (IsNoLabel(text)) {
        missing[std::string(text)] += 1;
        return;
      }
      labelled[node] = true;
      const std::optional<double> number = ParseNumber(text);
      lists |= IsBracketed(text) || text.find_first_of(";|") != std::string_view::npos;
      words |= !number;
      fractions |= number && *number != std::floor(*number);
    });
    for (const auto& [text, count] : missing) {
      if (!text.empty()) LogInfo("read \"{}\" as no label on {}", text, FormatCount(count, "node"));
    }
    const bool guess = labels_.kind == "auto";
    if (guess ? lists : labels_.kind == "several") kind_ = LabelKind::kSeveral;
    if (guess ? fractions && !words : labels_.kind == "number") kind_ = LabelKind::kNumber;
  }

  // Equally long lists of 0 and 1 have a place for each class, as the rows of a matrix do.
  void FindIndicators() {
    std::set<size_t> lengths;
    bool plain = true;  // [0, 1] alone names two classes.
    bool one_each = true;
    ForEach([&](int64_t, std::string_view text) {
      if (IsNoLabel(text) || lengths.size() > 1) return;
      lengths.insert(IndicatorsIn(text));
      plain &= text == "[0,1]";
      one_each &= std::ranges::count(text, '1') == 1;
    });
    if (plain || lengths.size() != 1 || *lengths.begin() < 2 || *lengths.begin() > kMostClasses)
      return;
    while (places_.size() < *lengths.begin()) places_.push_back(std::to_string(places_.size()));
    if (one_each && labels_.kind == "auto") kind_ = LabelKind::kClass;
    LogInfo("{}: the labels are lists of 0 and 1, with a place for each class", labels_.origin);
  }

  // False if the column was only guessed to be labels, and no two nodes share one.
  bool CountClasses(int64_t labelled) {
    int64_t bytes = 0;
    bool shared = false;
    bool too_many = false;
    ForEach([&](int64_t, std::string_view text) {
      for (const std::string_view name : ClassesIn(text)) {
        auto found = classes_.find(name);
        shared |= found != classes_.end();
        if (found == classes_.end()) {
          too_many |= std::ssize(classes_) == kMostClasses || name.size() > kLongestName;
          if (too_many) return;
          workspace_.Spare(nodes_.count(), bytes += kBytesPerClass + 8 * std::ssize(name),
                           " with that many classes");
          found = classes_.emplace(name, Class{}).first;
        }
        ++found->second.nodes;
      }
    });
    if (labels_.guessed && labels_.kind == "auto" && !shared && labelled >= kLeastNames)
      return false;
    if (!too_many) return true;
    throw InputError(
        "{}: the labels are over the limit of {} classes of {} bytes; for a quantity, pass "
        "--label-kind number",
        labels_.origin, FormatCount(kMostClasses), kLongestName);
  }

  // A model's classes keep their places. The others follow: numbers by value, and then names.
  Column NumberClasses(const Recipe& recipe) {
    std::vector<std::pair<double, std::string>> sorted;
    for (const auto& [name, about] : classes_) {
      const double number = ParseNumber(name).value_or(INFINITY);
      sorted.emplace_back(std::isfinite(number) ? number : INFINITY, name);
    }
    std::ranges::sort(sorted);
    for (size_t i = 1; i < sorted.size() && labels_.kind == "auto"; ++i) {
      if (sorted[i].first != sorted[i - 1].first || std::isinf(sorted[i].first)) continue;
      throw InputError(
          "{}: the label {} is also written {}; write each class one way, or pass --label-kind "
          "class",
          labels_.origin, sorted[i - 1].second, sorted[i].second);
    }
    if (classes_.contains("-1") && classes_.contains("0"))
      LogInfo("read the label -1 as a class; leave a cell empty for no label");
    Column column;
    const auto add = [&](const std::string& name) {
      Class& about = classes_[name];
      if (about.index >= 0) return;
      about.index = static_cast<int32_t>(column.categories.size());
      column.categories.push_back(name);
      column.counts.push_back(about.nodes);
    };
    if (recipe.like) std::ranges::for_each(recipe.like->label_names, add);
    const size_t known = column.categories.size();
    for (const auto& [number, name] : sorted) add(name);
    if (recipe.like && column.categories.size() > known) {
      LogWarning("the model does not know the labels {:.400}",
                 Join(std::span(column.categories).subspan(known), ", "));
    }
    return column;
  }

  void Encode(int64_t node, std::string_view text, std::span<std::byte> row) const {
    const auto put = [&](auto value) {
      std::ranges::copy(std::as_bytes(std::span(&value, 1)), row.begin());
    };
    if (kind_ == LabelKind::kClass) {
      put(IsNoLabel(text) ? kNoLabel : classes_.find(ClassesIn(text)[0])->second.index);
    } else if (kind_ == LabelKind::kSeveral) {
      for (const std::string_view name : ClassesIn(text))
        row[classes_.find(name)->second.index] = std::byte{1};
    } else if (const auto number = static_cast<float>(ParseNumber(text).value_or(NAN));
               IsNoLabel(text) || std::isfinite(number)) {
      put(number);
    } else {
      throw InputError("{}: node {} has the label \"{:.60}\"; expected a finite number",
                       labels_.origin, nodes_.IdOf(node), text);
    }
  }

  const NodeSet& nodes_;
  const LabelTexts& labels_;
  const Workspace& workspace_;
  LabelKind kind_ = LabelKind::kClass;
  std::vector<std::string> places_;  // The classes' names, if the labels are lists of 0 and 1.
  std::map<std::string, Class, std::less<>> classes_;
};

}  // namespace

Labels PrepareLabels(const NodeSet& nodes, const std::string& name, const Recipe& recipe,
                     const Workspace& workspace) {
  Labels labels{.labelled = std::vector<bool>(nodes.count())};
  if (!nodes.labels.texts) return labels;
  const auto source = std::make_shared<LabelColumn>(nodes, workspace);
  Column column = source->Fit(recipe, labels.labelled);
  column.name = name;
  if (std::ranges::count(labels.labelled, true) > 0) {
    labels.column = {column, [source](const RowVisitor& visit) { source->Scan(visit); },
                     nodes.count() * column.row_bytes()};
  }
  return labels;
}

}  // namespace mqgnn
