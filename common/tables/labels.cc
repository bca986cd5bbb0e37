#include "common/tables/labels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/tables/cells.h"
#include "common/tables/label_kinds.h"

namespace mqgnn {
namespace {

constexpr int64_t kBytesPerClass = 512;  // With its copies in the manifest, but without its name.
constexpr int64_t kLeastNames = 20;      // With fewer rows, each may well have a class of its own.

// pandas writes whole numbers as 3.0 in a column that has gaps.
std::string_view WithoutZeroFraction(std::string_view name) {
  return name.ends_with(".0") && ParseInteger(name.substr(0, name.size() - 2))
             ? name.substr(0, name.size() - 2)
             : name;
}

// The length of a list of nothing but 0, 1 and gaps, and else 0.
size_t IndicatorsIn(std::string_view text) {
  const std::vector<std::string_view> items = SplitList(text, ",;| ");
  const auto is_bit = [](std::string_view item) {
    const double value = ParseCell(item, false).value_or(-1);
    return value == 0 || value == 1 || IsMissing(item);
  };
  return std::ranges::all_of(items, is_bit) ? items.size() : 0;
}

bool IsSet(std::string_view indicator) { return ParseCell(indicator, false) == 1.0; }

class LabelColumn {
 public:
  LabelColumn(LabelTexts labels, LabelRows rows, std::optional<KnownLabels> model)
      : labels_(std::move(labels)), rows_(std::move(rows)), model_(std::move(model)) {}

  // Empties `labelled` if the texts turn out to be no labels.
  Column Fit(std::vector<bool>& labelled, const Workspace& workspace) {
    if (labels_.no_label != "NA" && IsNaAmongCodes()) {
      if (guesses()) RefuseLabelMark(labels_.origin, "NA", "class");
      na_is_class_ = labels_.kind == "class";
    }
    Survey(labelled);
    if (kind_ == LabelKind::kSeveral) FindIndicators();
    if (kind_ == LabelKind::kNumber) {
      Scan([](const RowBlock&) {});  // Checks each.
      LogInfo("{}: the labels are numbers to predict; --label-kind class makes them classes",
              labels_.origin);
      return {.dtype = DType::Of<float>()};
    }
    if (!CountClasses(std::ranges::count(labelled, true), workspace)) {
      LogInfo(
          "{}: the label column is not used, as it names the nodes; --label-column makes it "
          "classes",
          labels_.origin);
      labelled.assign(labelled.size(), false);
      return {};
    }
    RequirePlain();
    Column column = NumberClasses();
    column.dtype = kind_ == LabelKind::kSeveral ? DType::Of<uint8_t>() : DType::Of<int32_t>();
    column.width = kind_ == LabelKind::kSeveral ? std::max<int64_t>(std::ssize(classes_), 1) : 1;
    if (kind_ == LabelKind::kSeveral) {
      LogInfo("{}: each {} has several labels; --label-kind class takes each cell as one",
              labels_.origin, rows_.noun);
    } else if (classes_.size() == 1) {
      LogWarning("all labelled {}s have the same class", rows_.noun);
    }
    return column;
  }

  void Scan(const RowVisitor& visit) const {
    const size_t row_bytes =
        kind_ == LabelKind::kSeveral ? std::max<size_t>(classes_.size(), 1) : 4;
    std::vector<std::byte> data;
    int64_t first = 0;
    ForEach([&](int64_t row, std::string_view text) {
      data.resize(data.size() + row_bytes);
      Encode(row, text, std::span(data).last(row_bytes));
      if (std::ssize(data) < kBlockBytes && row + 1 < rows_.count) return;
      visit({{std::exchange(first, row + 1), row + 1}, data});
      data.clear();
    });
  }

 private:
  struct Class {
    int32_t index = -1;
    int64_t rows = 0;
  };

  bool guesses() const { return labels_.kind == "auto" && !model_; }

  // "none" is a common class.
  bool IsNoLabel(std::string_view text) const {
    const std::string& mark = labels_.no_label;
    if (na_is_class_ && text == "NA") return false;
    return (IsMissing(text) && ToLower(text) != "none") || text == mark ||
           (ParseNumber(mark) && ParseNumber(mark) == ParseNumber(text));
  }

  // As North America is beside EU and APAC.
  bool IsNaAmongCodes() const {
    bool found = false;
    bool codes = true;
    ForEach([&](int64_t, std::string_view text) {
      found |= text == "NA";
      codes = codes && text.size() != 1 &&
              std::ranges::all_of(text, [](char c) { return c >= 'A' && c <= 'Z'; });
    });
    return found && codes;
  }

  void RequirePlain() const {
    LabelCounts counts;
    for (const auto& [name, about] : classes_) counts[name] = about.rows;
    if (labels_.kind == "auto") RequireOneSpelling(labels_.origin, counts, !model_);
    if (!guesses() || !places_.empty()) return;
    (kind_ == LabelKind::kSeveral ? RequirePlainLists : RequirePlainClasses)(labels_.origin,
                                                                             counts);
  }

  void ForEach(const std::function<void(int64_t, std::string_view)>& visit) const {
    labels_.texts->ForEach([&](int64_t row, std::string_view text) { visit(row, Trim(text)); });
    for (int64_t row = labels_.texts->size(); row < rows_.count; ++row) visit(row, "");
  }

  std::vector<std::string_view> ClassesIn(std::string_view text) const {
    if (IsNoLabel(text)) return {};
    std::vector names = {text};
    if (!places_.empty()) {
      names = SplitList(text, ",;| ");
      for (size_t i = 0; i < names.size(); ++i)
        names[i] = IsSet(names[i]) ? places_[i] : std::string_view();
      std::erase(names, "");
    } else if (kind_ == LabelKind::kSeveral) {
      names = SplitList(text, IsBracketed(text) || labels_.kind == "several" ? ",;|" : ";|");
    }
    std::ranges::transform(names, names.begin(), WithoutZeroFraction);
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
    return names;
  }

  void Survey(std::vector<bool>& labelled) {
    std::map<std::string, int64_t> missing;
    bool lists = false;
    bool fractions = false;
    std::map<double, int64_t> negatives;  // The first two.
    ForEach([&](int64_t row, std::string_view text) {
      if (IsNoLabel(text)) {
        missing[std::string(text)] += 1;
        return;
      }
      labelled[row] = true;
      const std::optional<double> number = ParseNumber(text);
      lists |= IsBracketed(text) || text.find_first_of(";|") != std::string_view::npos;
      words_ |= !number;
      if (number.value_or(0) < 0 && negatives.size() < 2) ++negatives[*number];
      fractions |= number && (*number != std::floor(*number) || std::isinf(*number));
    });
    for (const auto& [text, count] : missing) {
      if (!text.empty())
        LogInfo("read \"{}\" as no label on {}", text, FormatCount(count, rows_.noun));
    }
    const bool guess = labels_.kind == "auto";
    if (guess ? lists : labels_.kind == "several") kind_ = LabelKind::kSeveral;
    if (guess ? fractions && !words_ : labels_.kind == "number") kind_ = LabelKind::kNumber;
    if (guess && model_) kind_ = lists ? LabelKind::kSeveral : model_->kind;
    if (!guesses() || kind_ != LabelKind::kNumber || negatives.size() != 1) return;
    const auto [value, rows] = *negatives.begin();
    if (rows > 1 && value == std::floor(value))
      RefuseLabelMark(labels_.origin, Format("{}", value), "number");
  }

  // Equally long lists of 0 and 1 have a place for each class, as the rows of a matrix do.
  void FindIndicators() {
    std::set<size_t> lengths;
    bool plain = true;  // [0, 1] alone names two classes.
    bool one_each = true;
    ForEach([&](int64_t, std::string_view text) {
      if (IsNoLabel(text) || lengths.size() > 1) return;
      lengths.insert(IndicatorsIn(text));
      const std::vector<std::string_view> items = SplitList(text, ",;| ");
      plain &= text == "[0,1]" || text == "0;1" || text == "0|1";
      one_each &=
          std::ranges::count_if(items, IsSet) == 1 && std::ranges::none_of(items, IsMissing);
    });
    if (plain || lengths.size() != 1 || *lengths.begin() < 2 || *lengths.begin() > kMostClasses)
      return;
    while (places_.size() < *lengths.begin()) places_.push_back(std::to_string(places_.size()));
    if (one_each && labels_.kind == "auto" && (!model_ || model_->kind == LabelKind::kClass))
      kind_ = LabelKind::kClass;
    for (const std::string& place : places_) classes_[place];
    LogInfo("{}: the labels are lists of 0 and 1, with a place for each class", labels_.origin);
  }

  // False if the column was only guessed to be labels, and has a name or the id for each row.
  bool CountClasses(int64_t labelled, const Workspace& workspace) {
    int64_t bytes = 0;
    bool shared = false;
    bool too_many = false;
    bool ids = true;
    ForEach([&](int64_t row, std::string_view text) {
      ids = ids && (row >= kLeastNames || text == rows_.name_of(row));
      for (const std::string_view name : ClassesIn(text)) {
        auto found = classes_.find(name);
        shared |= found != classes_.end();
        if (found == classes_.end()) {
          too_many |= std::ssize(classes_) == kMostClasses || name.size() > kLongestName;
          if (too_many) return;
          workspace.Spare(rows_.nodes_held, bytes += kBytesPerClass + 8 * std::ssize(name),
                          " with that many classes");
          found = classes_.emplace(name, Class{}).first;
        }
        ++found->second.rows;
      }
    });
    if (labels_.guessed && guesses() && !shared && (words_ || ids) && labelled >= kLeastNames)
      return false;
    if (!too_many) return true;
    throw InputError(
        "{}: the labels are over the limit of {} classes of {} bytes; for a quantity, pass "
        "--label-kind number",
        labels_.origin, FormatCount(kMostClasses), kLongestName);
  }

  // A model's classes keep their places. The others follow: numbers by value, and then names.
  Column NumberClasses() {
    std::vector<std::pair<double, std::string>> sorted;
    for (const auto& [name, about] : classes_) {
      const double number = ParseNumber(name).value_or(INFINITY);
      sorted.emplace_back(std::isfinite(number) ? number : INFINITY, name);
    }
    std::ranges::sort(sorted);
    Column column;
    const auto add = [&](const std::string& name) {
      Class& about = classes_[name];
      if (about.index >= 0) return;
      about.index = static_cast<int32_t>(column.categories.size());
      column.categories.push_back(name);
      column.counts.push_back(about.rows);
    };
    if (model_) std::ranges::for_each(model_->names, add);
    const size_t known = column.categories.size();
    for (const auto& [number, name] : sorted) add(name);
    if (model_ && column.categories.size() > known) {
      LogWarning("the model does not know the labels {:.400}",
                 Join(std::span(column.categories).subspan(known), ", "));
    }
    return column;
  }

  void Encode(int64_t row, std::string_view text, std::span<std::byte> out) const {
    const auto put = [&](auto value) {
      std::ranges::copy(std::as_bytes(std::span(&value, 1)), out.begin());
    };
    if (kind_ == LabelKind::kClass) {
      put(IsNoLabel(text) ? kNoLabel : classes_.find(ClassesIn(text)[0])->second.index);
    } else if (kind_ == LabelKind::kSeveral) {
      for (const std::string_view name : ClassesIn(text))
        out[classes_.find(name)->second.index] = std::byte{1};
      if (places_.empty() || IsNoLabel(text)) return;
      for (size_t place = 0; const std::string_view item : SplitList(text, ",;| ")) {
        if (IsMissing(item))
          out[classes_.find(places_[place])->second.index] = std::byte{kUnknownLabel};
        ++place;
      }
    } else if (const auto number = static_cast<float>(ParseNumber(text).value_or(NAN));
               IsNoLabel(text) || std::isfinite(number)) {
      put(IsNoLabel(text) ? NAN : number);
    } else {
      throw InputError("{}: {} {} has the label \"{:.60}\"; expected a finite number",
                       labels_.origin, rows_.noun, rows_.name_of(row), text);
    }
  }

  LabelTexts labels_;
  LabelRows rows_;
  std::optional<KnownLabels> model_;
  bool words_ = false;
  bool na_is_class_ = false;
  LabelKind kind_ = LabelKind::kClass;
  std::vector<std::string> places_;  // The classes' names, if the labels are lists of 0 and 1.
  std::map<std::string, Class, std::less<>> classes_;
};

}  // namespace

std::optional<EncodedLabels> EncodeLabels(const LabelTexts& texts, const LabelRows& rows,
                                          const std::optional<KnownLabels>& known,
                                          const Workspace& workspace) {
  if (!texts.texts) return std::nullopt;
  const auto source = std::make_shared<LabelColumn>(texts, rows, known);
  EncodedLabels labels{.labelled = std::vector<bool>(rows.count),
                       .scan = [source](const RowVisitor& visit) { source->Scan(visit); }};
  labels.column = source->Fit(labels.labelled, workspace);
  if (std::ranges::count(labels.labelled, true) == 0) return std::nullopt;
  return labels;
}

}  // namespace mqgnn
