#include "trainer/explain/score_sheet.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "common/base/chunks.h"
#include "common/kernels/softmax.h"
#include "trainer/infer/results/prediction.h"

namespace mqgnn {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostListed = 50;  // These three are of the commonest classes.
constexpr size_t kMostConfused = 12;
constexpr size_t kMostCurves = 6;
constexpr int64_t kCurvePoints = 200;
constexpr int64_t kSlices = 8;
constexpr int kBins = 10;

// One example's chance of one class or label.
struct Chance {
  double probability;
  bool actual;
};

double Ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

// Points of a threshold, its precision, its recall and its false positive rate. Equal chances are
// one point.
Json CurveOf(std::vector<Chance> all) {
  std::ranges::sort(all, std::greater(), &Chance::probability);
  const int64_t count = std::ssize(all);
  const int64_t positives = std::ranges::count(all, true, &Chance::actual);
  Json points = Json::array();
  double shown = -1;
  for (int64_t taken = 1, hits = 0; taken <= count && positives > 0 && positives < count; ++taken) {
    hits += all[taken - 1].actual ? 1 : 0;
    if (taken < count && all[taken].probability == all[taken - 1].probability) continue;
    const double recall = Ratio(hits, positives);
    const double false_rate = Ratio(taken - hits, count - positives);
    if (taken < count && recall + false_rate < shown + 2.0 / kCurvePoints) continue;
    shown = recall + false_rate;
    points.push_back({all[taken - 1].probability, Ratio(hits, taken), recall, false_rate});
  }
  return points;
}

// For each tenth of the probabilities: their mean, the share that came true, and their number.
Json CalibrationOf(std::span<const Chance> all) {
  std::array<std::array<double, 3>, kBins> bins{};
  for (const auto [probability, actual] : all) {
    auto& [sum, hits, count] = bins[std::min(static_cast<int>(probability * kBins), kBins - 1)];
    sum += probability;
    hits += actual ? 1 : 0;
    ++count;
  }
  Json points = Json::array();
  for (const auto& [sum, hits, count] : bins) {
    if (count > 0) points.push_back({sum / count, hits / count, static_cast<int64_t>(count)});
  }
  return points;
}

class SheetReader {
 public:
  explicit SheetReader(const ScoreSheet& sheet)
      : sheet_(sheet), width_(sheet.spec.classes), all_(sheet.examples.size()) {
    std::iota(all_.begin(), all_.end(), 0);
    std::ranges::stable_sort(all_, {}, [&](int64_t at) { return sheet.examples[at].draw; });
  }

  Json Read() {
    Json out = {{"examples", all_.size()}};
    if (all_.empty() || !AllFinite(sheet_.outputs)) return out;
    sheet_.spec.label_kind == LabelKind::kNumber ? AddErrors(out) : AddClasses(out);
    out["by_degree"] = Slices([](const auto& each) { return static_cast<double>(each.degree); });
    if (sheet_.spec.timed) out["by_time"] = Slices([](const auto& each) { return each.time; });
    return out;
  }

 private:
  bool one_class() const { return sheet_.spec.label_kind == LabelKind::kClass; }
  std::span<const float> OutputsOf(int64_t at) const {
    return std::span(sheet_.outputs).subspan(at * width_, width_);
  }
  std::string NameOf(int64_t label) const {
    return sheet_.names.empty() ? "link" : sheet_.names[label];
  }

  double ScoreOf(const Metric& metric, std::span<const int64_t> some) const {
    Seeds seeds{.count = std::ssize(some),
                .labels = Array<int64_t>(std::ssize(some)),
                .targets = Array<float>(one_class() ? 0 : std::ssize(some) * width_)};
    for (int64_t to = 0; const int64_t at : some) {
      if (!one_class())
        std::copy_n(&sheet_.targets[at * width_], width_, &seeds.targets[to * width_]);
      seeds.labels[to++] = sheet_.examples[at].label;
    }
    Scorer scorer(metric, sheet_.spec, seeds, sheet_.calibration.label_scale);
    return metric.ValueOf(scorer.Run(*alone_, [&] {
      for (int64_t to = 0; const int64_t at : some) scorer.Add(to++, OutputsOf(at));
    }));
  }

  // Of about equal size, as far as equal values can stay together.
  template <class ValueOf>
  Json Slices(ValueOf value_of) const {
    const auto value = [&](int64_t at) { return value_of(sheet_.examples[at]); };
    std::vector<int64_t> sorted = all_;
    std::ranges::stable_sort(sorted, {}, value);
    const int64_t size = std::max<int64_t>(CeilDiv(std::ssize(sorted), kSlices), 30);
    Json slices = Json::array();
    for (auto begin = sorted.begin(), end = begin; begin != sorted.end(); begin = end) {
      end = begin + std::min(size, sorted.end() - begin);
      end = std::ranges::upper_bound(end, sorted.end(), value(end[-1]), {}, value);
      if (sorted.end() - end < size / 2) end = sorted.end();
      slices.push_back({{"from", value(*begin)},
                        {"to", value(end[-1])},
                        {"examples", end - begin},
                        {"score", ScoreOf(sheet_.metric, {begin, end})}});
    }
    return slices;
  }

  void AddErrors(Json& out) const {
    constexpr size_t kMostPoints = 1000;
    const Calibration& scale = sheet_.calibration;
    std::vector<double> errors;
    Json points = Json::array();
    double sizes = 0;
    for (const int64_t at : all_) {
      const double actual = scale.label_mean + scale.label_scale * sheet_.targets[at];
      const double predicted = scale.label_mean + scale.label_scale * sheet_.outputs[at];
      sizes += std::abs(errors.emplace_back(predicted - actual));
      if (points.size() < kMostPoints) points.push_back({actual, predicted});
    }
    const auto count = static_cast<double>(errors.size());
    out["scores"] = {{"rmse", ScoreOf(sheet_.metric, all_)},
                     {"mae", sizes / count},
                     {"bias", std::accumulate(errors.begin(), errors.end(), 0.0) / count}};
    out["numbers"] = std::move(points);
    std::ranges::sort(errors);
    for (size_t percent = 0; percent <= 100; ++percent)
      out["error_percentiles"].push_back(errors[(errors.size() - 1) * percent / 100]);
  }

  std::vector<Chance> ChancesOf(int64_t label) const {
    std::vector<Chance> chances;
    for (const int64_t at : all_) {
      const std::span<const float> own = OutputsOf(at);
      if (one_class()) {
        chances.push_back({width_ == 2 ? Sigmoid(double{own[label]} - own[1 - label])
                                       : std::exp(Softmax(own).LogProbability(own[label])),
                           sheet_.examples[at].label == label});
      } else if (const float target = sheet_.targets[at * width_ + label]; !std::isnan(target)) {
        chances.push_back({Sigmoid(own[label]), target > 0});
      }
    }
    return chances;
  }

  // Also returns the chances that calibration is about: of the predicted class, or of each label.
  std::vector<Chance> Count() {
    counts_.resize(width_);
    std::vector<Chance> chances;
    const auto count = [&](int64_t label, bool predicted, bool actual) {
      counts_[label].right += predicted && actual ? 1 : 0;
      counts_[label].predicted += predicted ? 1 : 0;
      counts_[label].actual += actual ? 1 : 0;
    };
    for (const int64_t at : all_) {
      if (one_class()) {
        const Softmax softmax(OutputsOf(at));
        const int64_t actual = sheet_.examples[at].label;
        count(softmax.best, true, softmax.best == actual);
        if (softmax.best != actual) count(actual, false, true);
        ++confused_[{actual, softmax.best}];
        chances.push_back({1 / softmax.total, softmax.best == actual});
      }
      for (int64_t label = 0; label < width_ && !one_class(); ++label) {
        const float target = sheet_.targets[at * width_ + label];
        if (std::isnan(target)) continue;
        count(label, OutputsOf(at)[label] > 0, target > 0);
        chances.push_back({Sigmoid(OutputsOf(at)[label]), target > 0});
      }
    }
    return chances;
  }

  // Rows are actual classes, and columns predicted ones. A last one has all that are not `shown`.
  Json ConfusionOf(std::span<const int64_t> shown) const {
    const size_t size = shown.size() + (std::ssize(shown) < width_ ? 1 : 0);
    std::vector counts(size, std::vector<int64_t>(size));
    const auto place = [&](int64_t label) {
      return std::ranges::find(shown, label) - shown.begin();
    };
    for (const auto& [pair, count] : confused_)
      counts[place(pair.first)][place(pair.second)] += count;
    return counts;
  }

  void AddClasses(Json& out) {
    const std::vector<Chance> chances = Count();
    std::vector<int64_t> labels(width_);
    std::iota(labels.begin(), labels.end(), 0);
    std::ranges::stable_sort(labels, std::greater(),
                             [&](int64_t at) { return counts_[at].actual; });
    const auto first = [&](size_t most) {
      return std::span(labels).first(std::min(most, labels.size()));
    };
    for (const std::string name : {"accuracy", "macro-f1", "auc", "ap"}) {
      if (labels.size() <= kMostConfused || (name != "auc" && name != "ap"))
        out["scores"][name] = ScoreOf(Metric::Named(name), all_);
    }
    for (const int64_t label : first(kMostListed)) {
      const auto [right, predicted, actual] = counts_[label];
      out["classes"].push_back({{"name", NameOf(label)},
                                {"examples", actual},
                                {"precision", Ratio(right, predicted)},
                                {"recall", Ratio(right, actual)},
                                {"f1", Ratio(2 * right, predicted + actual)}});
    }
    if (one_class()) out["confusion"] = ConfusionOf(first(kMostConfused));
    const bool two = one_class() && width_ == 2;  // Then the rarer comes first.
    out["curves"] = Json::array();
    if (two) std::swap(labels[0], labels[1]);
    for (const int64_t label : first(kMostCurves)) {
      const Json points = CurveOf(ChancesOf(label));
      if (!points.empty()) out["curves"].push_back({{"name", NameOf(label)}, {"points", points}});
    }
    out["calibration"] = {{"of", two ? Json(NameOf(labels[0])) : Json()},
                          {"points", CalibrationOf(two ? ChancesOf(labels[0]) : chances)}};
  }

  struct Counts {
    int64_t right = 0;
    int64_t predicted = 0;
    int64_t actual = 0;
  };

  const ScoreSheet& sheet_;
  int64_t width_;
  std::vector<int64_t> all_;
  std::vector<Counts> counts_;
  std::map<std::pair<int64_t, int64_t>, int64_t> confused_;
  std::unique_ptr<Communicator> alone_ = MakeLoneCommunicator();
};

}  // namespace

nlohmann::ordered_json ScoreSheet::ToJson() const { return SheetReader(*this).Read(); }

}  // namespace mqgnn
