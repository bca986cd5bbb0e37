#include "partition/methods/propagation.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "common/base/format.h"
#include "common/base/random.h"
#include "partition/large_table.h"

namespace mqgnn {
namespace {

constexpr int kClustersPerPart = 32;
constexpr int kClusteringPasses = 5;
constexpr int kRefiningPasses = 8;
constexpr int64_t kMostNeighborsAsked = 1 << 16;  // A hub goes by a sample.

// Sums weights by label, in a table small enough for the nearest cache.
class Tally {
 public:
  struct Entry {
    uint32_t label = kNoVertex;
    float weight = 0;
  };

  void Reset(int64_t most_labels) {
    for (const uint32_t at : used_) table_[at] = {};
    used_.clear();
    bits_ = std::bit_width(static_cast<uint64_t>(4 * most_labels));
    if (table_.size() < size_t{1} << bits_) table_.resize(size_t{1} << bits_);
  }

  void Add(uint32_t label, float weight) {
    const uint32_t at = Find(label);
    if (table_[at].label == kNoVertex) used_.push_back(at);
    table_[at] = {label, table_[at].weight + weight};
  }

  float WeightOf(uint32_t label) const { return table_[Find(label)].weight; }

  template <class Visit>
  void ForEach(Visit visit) const {
    for (const uint32_t at : used_) visit(table_[at]);
  }

 private:
  uint32_t Find(uint32_t label) const {
    uint32_t at = label * 0x9E3779B1U >> (32 - bits_);
    while (table_[at].label != label && table_[at].label != kNoVertex) {
      at = (at + 1) & ((1U << bits_) - 1);
    }
    return at;
  }

  std::vector<Entry> table_;
  std::vector<uint32_t> used_;
  int bits_ = 0;
};

// One thread makes the moves in the nodes' order, so that the result is always the same.
class Propagation {
 public:
  struct Pass {
    double gained = 0;  // The weight of edges that are no longer cut.
    double cut = 0;     // The weight of those that still were, as each node saw it.
  };

  Propagation(const Level& level, std::vector<int32_t>& labels, int64_t count, Load limit)
      : level_(level), labels_(labels), loads_(level.LoadsOf(labels, count)), limit_(limit) {}

  Pass Run(const std::string& activity, int number) {
    const RandomKey key = RandomKey::For(Purpose::kPartition, level_.problem.seed).With(number);
    Pass pass;
    level_.graph.Scan(Format("{}, pass {}", activity, number + 1), [&](const ListBlock& block) {
      for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
        if (block.span(node).size() == 0) continue;
        const double total = Count(block, node);
        pass.cut += total - Move(node, key.With(node), pass);
      }
    });
    return pass;
  }

  // Nodes that found no cluster, such as the leaves of a hub whose own is full, join those whose
  // first neighbour is in the same cluster as theirs. So do those without a neighbour.
  void GroupLeftovers() {
    std::vector<uint32_t> open(loads_.size() + 1, kNoVertex);
    level_.graph.Scan("grouping single nodes", [&](const ListBlock& block) {
      for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
        const Load load = level_.LoadOf(node);
        if (loads_[LabelOf(node)].nodes != load.nodes) continue;
        uint32_t& group = open[block.of(node).empty() ? loads_.size() : LabelOf(block.of(node)[0])];
        if (group != kNoVertex && loads_[group].Admits(load, limit_)) {
          Relabel(node, group);
        } else {
          group = LabelOf(node);
        }
      }
    });
  }

  int64_t LabelsInUse() const {
    return std::ranges::count_if(loads_, [](const Load& load) { return load.nodes > 0; });
  }

 private:
  uint32_t LabelOf(int64_t node) const { return static_cast<uint32_t>(labels_[node]); }

  // Returns the sum of the weights.
  double Count(const ListBlock& block, int64_t node) {
    const auto [begin, end] = block.span(node);
    const int64_t step = CeilDiv(end - begin, kMostNeighborsAsked);
    const int64_t last = std::ssize(block.neighbors) - 1;
    tally_.Reset(std::min({end - begin, kMostNeighborsAsked, std::ssize(loads_)}));
    float total = 0;
    for (int64_t at = begin; at < end; at += step) {
      __builtin_prefetch(&labels_[block.neighbors[std::min(at + 32, last)]]);
      tally_.Add(LabelOf(block.neighbors[at]), block.weight(at));
      total += block.weight(at);
    }
    return total;
  }

  // Ties are broken at random, which lets a border drift until it can shrink; but not where earlier
  // parts are to be kept. Returns the weight of the label that the node ends with.
  float Move(int64_t node, RandomKey key, Pass& pass) {
    const uint32_t own = LabelOf(node);
    const Load load = level_.LoadOf(node);
    const Tally::Entry before{own, tally_.WeightOf(own)};
    const bool settled = !level_.problem.earlier.empty();
    Tally::Entry best = before;
    tally_.ForEach([&](const Tally::Entry& entry) {
      if (entry.weight < best.weight || entry.label == own) return;
      if (entry.weight == best.weight && (settled || key.Bits(entry.label) < key.Bits(best.label)))
        return;
      if (loads_[entry.label].Admits(load, limit_)) best = entry;
    });
    if (best.label != own) {
      Relabel(node, best.label);
      pass.gained += best.weight - before.weight;
    }
    return best.weight;
  }

  void Relabel(int64_t node, uint32_t label) {
    loads_[LabelOf(node)] -= level_.LoadOf(node);
    loads_[label] += level_.LoadOf(node);
    labels_[node] = static_cast<int32_t>(label);
  }

  const Level& level_;
  std::vector<int32_t>& labels_;
  std::vector<Load> loads_;  // By label.
  Load limit_;
  Tally tally_;
};

}  // namespace

Clusters FindClusters(const Level& level) {
  const int64_t nodes = level.graph.nodes();
  Clusters clusters{.of = LargeTable<int32_t>(nodes)};
  std::iota(clusters.of.begin(), clusters.of.end(), uint32_t{0});
  {
    const Load limit = level.Total().Times(1.0 / kClustersPerPart / level.problem.parts);
    Propagation propagation(level, clusters.of, nodes, limit);
    for (int number = 0; number < kClusteringPasses; ++number) {
      const Propagation::Pass pass = propagation.Run("finding clusters", number);
      if (pass.gained <= pass.cut / 200) break;
    }
    if (propagation.LabelsInUse() > nodes / 2) propagation.GroupLeftovers();
  }
  std::vector<uint32_t> numbers(nodes, kNoVertex);
  for (int32_t& cluster : clusters.of) {
    uint32_t& number = numbers[static_cast<uint32_t>(cluster)];
    if (number == kNoVertex) number = static_cast<uint32_t>(clusters.count++);
    cluster = static_cast<int32_t>(number);
  }
  return clusters;
}

void Refine(const Level& level, Assignment& assignment) {
  const int parts = level.problem.parts;
  Propagation propagation(level, assignment, parts, level.Total().Times(kAllowedImbalance / parts));
  for (int number = 0; number < kRefiningPasses; ++number) {
    const Propagation::Pass pass = propagation.Run("refining the cut", number);
    if (pass.gained <= pass.cut / 1000) break;
  }
}

Assignment ByEarlierParts(const Level& level) {
  const int parts = level.problem.parts;
  Assignment assignment(level.problem.earlier.begin(), level.problem.earlier.end());
  Tally tally;
  for (int pass = 0; pass < kRefiningPasses && std::ranges::count(assignment, kNoPart) > 0;
       ++pass) {
    level.graph.Scan("placing new nodes", [&](const ListBlock& block) {
      for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
        if (assignment[node] != kNoPart) continue;
        tally.Reset(parts);
        for (const Vertex other : block.of(node)) {
          if (assignment[other] != kNoPart) tally.Add(assignment[other], 1);
        }
        Tally::Entry best;
        tally.ForEach(
            [&](const Tally::Entry& entry) { best = entry.weight > best.weight ? entry : best; });
        if (best.weight > 0) assignment[node] = static_cast<int32_t>(best.label);
        // What no path has reached by now starts anywhere, and takes its neighbours along.
        if (best.weight == 0 && pass >= kRefiningPasses / 2)
          assignment[node] = static_cast<int32_t>(node % parts);
      }
    });
  }
  Refine(level, assignment);
  return assignment;
}

}  // namespace mqgnn
