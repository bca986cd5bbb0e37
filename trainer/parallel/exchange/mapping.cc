#include "trainer/parallel/exchange/mapping.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

namespace mqgnn {
namespace {

// A profile cannot tell loads apart that are closer than this.
constexpr double kTolerance = 1.02;
constexpr double kLeastGain = 0.002;  // Of the mean.
constexpr int kMostPasses = 8;

class Mapping {
 public:
  // All subgraphs start in one more group than there are ranks.
  Mapping(std::span<const double> loads, std::span<const SharedRows> shared, int ranks)
      : loads_(loads),
        count_(static_cast<int>(loads.size())),
        ranks_(ranks),
        rank_of_(count_, ranks),
        totals_(ranks + 1),
        ties_(count_, std::vector<float>(count_)),
        pulls_(count_, std::vector<double>(ranks + 1)) {
    totals_[ranks] = std::reduce(loads.begin(), loads.end());
    mean_ = totals_[ranks] / ranks;
    for (const auto [from, to, rows] : shared) {
      ties_[from][to] += static_cast<float>(rows);
      ties_[to][from] += static_cast<float>(rows);
    }
  }

  const std::vector<int>& result() const { return rank_of_; }
  double Largest() const { return std::ranges::max(std::span(totals_).first(ranks_)); }

  void Grow() {
    for (int rank = 0; rank < ranks_; ++rank) {
      const double share = totals_[ranks_] / (ranks_ - rank);
      const auto is_free = [&](int subgraph) { return rank_of_[subgraph] == ranks_; };
      for (;;) {
        auto free = All() | std::views::filter(is_free);
        if (free.empty()) return;
        const int next = std::ranges::max(free, {}, [&](int subgraph) {
          return std::pair(pulls_[subgraph][rank], loads_[subgraph]);
        });
        if (rank + 1 < ranks_ && totals_[rank] > 0 && totals_[rank] + loads_[next] / 2 > share)
          break;
        Move(next, rank);
      }
    }
  }

  // Heaviest first, each to the rank that has least, whatever they share.
  void Deal() {
    std::vector<int> order(All().begin(), All().end());
    std::ranges::stable_sort(order, std::greater(), [&](int subgraph) { return loads_[subgraph]; });
    for (const int subgraph : order)
      Move(subgraph, static_cast<int>(std::min_element(totals_.begin(), totals_.end() - 1) -
                                      totals_.begin()));
  }

  // Evening out two lighter ranks can make room for the busiest. Each change lowers the sum of the
  // squared totals, so this ends.
  void EvenOut() {
    std::vector<int> order(ranks_);
    std::iota(order.begin(), order.end(), 0);
    while (Largest() > kTolerance * mean_) {
      std::ranges::sort(order, {}, [&](int rank) { return std::pair(-totals_[rank], rank); });
      if (std::ranges::none_of(order, [&](int rank) { return Relieve(rank); })) return;
    }
  }

  void ShareFewerRows() {
    const double limit = std::max(kTolerance * mean_, Largest());
    bool changed = true;
    for (int pass = 0; pass < kMostPasses && std::exchange(changed, false); ++pass) {
      for (const int subgraph : All()) {
        std::optional<Change> best;
        double most = 0;
        ForEachChange(subgraph, [&](const Change& change) {
          if (const double saved = RowsSavedBy(change);
              saved > most && PeakAfter(change) <= limit) {
            most = saved;
            best = change;
          }
        });
        if (best) Apply(*best);
        changed |= best.has_value();
      }
    }
  }

 private:
  // A subgraph goes to a rank, which may give another back.
  struct Change {
    int subgraph;
    int rank;
    std::optional<int> back;
  };

  std::ranges::iota_view<int, int> All() const { return {0, count_}; }

  template <class Visit>
  void ForEachChange(int subgraph, Visit visit) const {
    for (int rank = 0; rank < ranks_; ++rank) {
      if (rank != rank_of_[subgraph]) visit({subgraph, rank, std::nullopt});
    }
    for (const int other : All()) {
      if (rank_of_[other] != rank_of_[subgraph]) visit({subgraph, rank_of_[other], other});
    }
  }

  // Makes the change that lowers the rank's total most, if any does without raising another's past
  // it.
  bool Relieve(int rank) {
    std::optional<Change> best;
    double lowest = totals_[rank] - kLeastGain * mean_;
    for (const int subgraph : All()) {
      if (rank_of_[subgraph] != rank) continue;
      ForEachChange(subgraph, [&](const Change& change) {
        if (const double peak = PeakAfter(change); peak < lowest) {
          lowest = peak;
          best = change;
        }
      });
    }
    if (best) Apply(*best);
    return best.has_value();
  }

  // The larger total of the two ranks.
  double PeakAfter(const Change& change) const {
    const double moved = loads_[change.subgraph] - (change.back ? loads_[*change.back] : 0);
    return std::max(totals_[rank_of_[change.subgraph]] - moved, totals_[change.rank] + moved);
  }

  double RowsSavedBy(const Change& change) const {
    const auto& [subgraph, to, back] = change;
    const int from = rank_of_[subgraph];
    const double saved = pulls_[subgraph][to] - pulls_[subgraph][from];
    if (!back) return saved;
    return saved + pulls_[*back][from] - pulls_[*back][to] - 2 * ties_[subgraph][*back];
  }

  void Apply(const Change& change) {
    if (change.back) Move(*change.back, rank_of_[change.subgraph]);
    Move(change.subgraph, change.rank);
  }

  void Move(int subgraph, int to) {
    const int from = std::exchange(rank_of_[subgraph], to);
    totals_[from] -= loads_[subgraph];
    totals_[to] += loads_[subgraph];
    for (const int other : All()) {
      pulls_[other][from] -= ties_[subgraph][other];
      pulls_[other][to] += ties_[subgraph][other];
    }
  }

  std::span<const double> loads_;
  int count_;
  int ranks_;
  std::vector<int> rank_of_;
  std::vector<double> totals_;
  std::vector<std::vector<float>> ties_;    // The rows that two subgraphs share.
  std::vector<std::vector<double>> pulls_;  // Those of a subgraph with all of a rank.
  double mean_ = 0;
};

}  // namespace

std::vector<int> MapSubgraphs(std::span<const double> loads, std::span<const SharedRows> shared,
                              int ranks) {
  Mapping grown(loads, shared, ranks);
  Mapping dealt = grown;
  grown.Grow();
  grown.EvenOut();
  dealt.Deal();
  dealt.EvenOut();
  Mapping& better = grown.Largest() <= kTolerance * dealt.Largest() ? grown : dealt;
  better.ShareFewerRows();
  return better.result();
}

}  // namespace mqgnn
