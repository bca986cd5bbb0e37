#include "trainer/run/report/bottleneck.h"

#include <algorithm>

#include "common/base/format.h"

namespace mqgnn {
namespace {

constexpr double kLongWait = 0.2;  // Of a step.
constexpr double kUneven = 1.25;   // A rank's load over the mean.

class Diagnosis {
 public:
  Diagnosis(std::span<const StepTotals> ranks, const RunSettings& settings)
      : ranks_(ranks), settings_(settings) {
    for (const StepTotals& rank : ranks) all_ += rank;
  }

  std::string Sentence() const {
    if (StepSeconds(all_.seconds) <= 0) return "";
    const double batches = ShareOf(Phase::kBatchWait);
    const double others = ShareOf(Phase::kExchangeWait) + ShareOf(Phase::kGradientWait);
    if (batches >= kLongWait && batches >= others)
      return Say("Waiting for batches", batches, Batches());
    if (others >= kLongWait) return Say("Waiting for other ranks", others, Ranks());
    if (ShareOf(Phase::kUpdate) > ShareOf(Phase::kCompute))
      return Say(
          "Updating the weights", ShareOf(Phase::kUpdate),
          Is("strategy", "full") ? "; try a smaller `--hidden`" : "; try a larger `--batch-size`");
    return Say("Computing", ShareOf(Phase::kCompute), "; try " + ForComputing());
  }

 private:
  static std::string Say(std::string_view what, double share, const std::string& rest) {
    return Format("{} is the bottleneck, at {:.0f}% of a step{}.", what, 100 * share, rest);
  }

  double ShareOf(Phase phase) const {
    return all_.seconds[Index(phase)] / StepSeconds(all_.seconds);
  }
  bool embeds() const { return settings_.contains("walks"); }
  bool Is(const std::string& option, std::string_view value) const {
    const auto found = settings_.find(option);
    return found != settings_.end() && found->second == value;
  }

  std::string_view SizeOfStep() const {
    if (Is("strategy", "full") || Is("model", "none")) return "--hidden";
    return Is("sampler", "fastgcn") || Is("sampler", "ladies") ? "--layer-size" : "--fanout";
  }

  std::string Batches() const {
    if (embeds()) return ", as walks and rows come too slowly; try a larger `--table-memory`";
    if (Is("strategy", "full"))
      return ", as each step's graph is laid out anew; try `--strategy data`";
    if (Is("queue-depth", "0")) return ", as the stages run in turn; try `--queue-depth auto`";
    const bool sampling = ShareOf(Phase::kSample) > ShareOf(Phase::kGather);
    if (all_.traffic.remote_bytes == 0) {
      return sampling || all_.traffic.device_hits == 0
                 ? Format(", as they are slow to draw; try a smaller `{}`", SizeOfStep())
                 : ", as features are slow to reach the GPU; try a larger `--device-cache`";
    }
    if (!sampling) return ", as features come slowly from the servers; try a larger `--cache`";
    return Format(", as neighbours come slowly from the servers; try {}",
                  !Is("queue-depth", "auto") ? "`--queue-depth auto`"
                  : Is("map", "none")        ? "`--map host`"
                                             : "more `--workers` on the servers");
  }

  std::string Ranks() const {
    const auto busiest = std::ranges::max_element(ranks_, {}, &StepTotals::busy_seconds);
    const double load =
        busiest->busy_seconds * static_cast<double>(ranks_.size()) / all_.busy_seconds;
    if (load > kUneven) {
      return Format(", as rank {} works {:.1f} times as long as the mean; try {}",
                    busiest - ranks_.begin(), load,
                    Is("strategy", "full")    ? "more parts"
                    : Is("strategy", "split") ? "`partition --presample`"
                                              : "more `--threads` for it");
    }
    if (ShareOf(Phase::kExchangeWait) > ShareOf(Phase::kGradientWait)) {
      return Format(", as their rows come slowly; try {}",
                    Is("strategy", "full") ? "more `--pieces`" : "`--strategy data`");
    }
    return Format(", as their gradients come slowly; try {}",
                  Is("sync", "lockstep")   ? "`--sync racom`"
                  : Is("strategy", "full") ? "a larger `--staleness`"
                                           : "a larger `--batch-size`");
  }

  std::string ForComputing() const {
    if (embeds()) return "more ranks, or a smaller `--dim`";
    return Format("more ranks, or a smaller `{}`", SizeOfStep());
  }

  std::span<const StepTotals> ranks_;
  const RunSettings& settings_;
  StepTotals all_;
};

}  // namespace

std::string NameBottleneck(std::span<const StepTotals> ranks, const RunSettings& settings) {
  return Diagnosis(ranks, settings).Sentence();
}

}  // namespace mqgnn
