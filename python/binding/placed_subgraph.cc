#include "python/binding/placed_subgraph.h"

#include <numeric>

#include "common/base/chunks.h"
#include "common/graph/node_index.h"

namespace mqgnn {
namespace {

// The row of each node. A table of all nodes is quicker than hashing, where the batch repays it.
class RowTable {
 public:
  // For `more` nodes after the `known` ones, of which each keeps its first row.
  RowTable(int64_t all, std::span<const NodeId> known, int64_t more) {
    constexpr int64_t kSlotsPerNode = 32;
    if (all <= kSlotsPerNode * (std::ssize(known) + more)) {
      rows_ = Array<int32_t>(all, -1);
    } else {
      index_.emplace(std::ssize(known) + more);
      rows_ = Array<int32_t>(std::ssize(known) + more, -1);
    }
    for (int32_t row = 0; const NodeId node : known) {
      if (int32_t& own = RowOf(node); own < 0) own = row;
      ++row;
    }
  }

  // Negative for a node that is new.
  int32_t& RowOf(NodeId node) { return rows_[index_ ? Index(index_->Insert(node)) : Index(node)]; }

  void RequestAhead(std::span<const NodeId> nodes, size_t at) const {
    if (index_) return index_->RequestAhead(nodes, at);
    if (at + 16 < nodes.size()) __builtin_prefetch(&rows_[Index(nodes[at + 16])]);
  }

 private:
  std::optional<NodeIndex> index_;
  Array<int32_t> rows_;
};

// The same for one seed's own nodes after another's. It stays in the cache.
class TreeTable {
 public:
  void Begin(int64_t most) {
    const uint64_t size = std::bit_ceil<uint64_t>(4 * most + 2);
    shift_ = 64 - std::countr_zero(size);
    slots_.assign(size, -1);
  }

  int32_t& RowOf(NodeId node, const NodeId* nodes) {
    size_t at = (Index(node) * uint64_t{0x9E3779B97F4A7C15}) >> shift_;
    while (slots_[at] >= 0 && nodes[slots_[at]] != node) at = (at + 1) & (slots_.size() - 1);
    return slots_[at];
  }

 private:
  std::vector<int32_t> slots_;
  int shift_ = 0;
};

template <class T>
Array<T> Extended(const Array<T>& values, int64_t more) {
  Array<T> longer(values.size() + more);
  std::ranges::copy(values, longer.begin());
  return longer;
}

// Each node once, in the order of the first visit.
Array<NodeId> Walk(const DistGraph& graph, const Seeds& seeds, int length, RandomKey key) {
  std::vector<EdgeQuery> walkers;
  NodeIndex index(seeds.nodes.size() * (length + 1));
  for (const NodeId node : seeds.nodes) {
    walkers.push_back({.node = node, .kind = EdgeQuery::Kind::kUniform});
    index.Insert(node);
  }
  for (int step = 0; step < length; ++step) {
    for (int64_t i = 0; EdgeQuery& walker : walkers)
      walker.value = key.With(seeds.salts[i++]).Bits(step);
    for (int64_t i = 0; const EdgeAnswer& answer : graph.Ask(walkers).answers) {
      if (answer.node != kNoNode) index.Insert(walkers[i].node = answer.node);
      ++i;
    }
  }
  return index.TakeNodes();
}

class PlacedSampler {
 public:
  PlacedSampler(const DistGraph& graph, const PlacedRules& rules, const Seeds& seeds, RandomKey key)
      : graph_(graph), rules_(rules), seeds_(seeds), key_(key) {}

  Subgraph Run() && {
    out_.nodes = rules_.walk > 0 ? Walk(graph_, seeds_, rules_.walk, key_.With(-1))
                                 : Array<NodeId>::CopyOf(seeds_.nodes);
    out_.nodes_per_hop = {out_.nodes.size()};
    if (rules_.disjoint) {
      out_.trees = Array<int64_t>(out_.nodes.size());
      std::iota(out_.trees.begin(), out_.trees.end(), 0);
      std::vector<int64_t>& starts = tree_starts_.emplace_back(out_.nodes.size() + 1);
      std::iota(starts.begin(), starts.end(), 0);
    }
    for (const std::vector<int>& fanouts : rules_.fanouts) AddHop(fanouts);
    if (rules_.induced) Induce();
    ListEdges();
    return std::move(out_);
  }

 private:
  struct Hop : Neighbors {
    Array<int32_t> rows;  // Of the sources.
  };

  SampleOptions OptionsOf(const std::vector<int>& fanouts) const {
    SampleOptions options{.fanout = fanouts.empty() ? 0 : fanouts[0],
                          .key = key_.With(std::ssize(hops_)),
                          .draw = rules_.by_weight ? Draw::kByWeight : Draw::kUniform,
                          .edge_weights = rules_.weights,
                          .columns = EdgeColumnList::Of(
                              graph_.info(), {rules_.columns.begin(), rules_.columns.end()}),
                          .placed = true,
                          .replace = rules_.replace,
                          .latest = rules_.latest};
    if (fanouts.size() > 1) options.by_type = fanouts;
    return options;
  }

  void AddHop(const std::vector<int>& fanouts) {
    const int64_t known = out_.nodes.size();
    const Range frontier{known - out_.nodes_per_hop.back(), known};
    SampleOptions options = OptionsOf(fanouts);
    if (rules_.disjoint || hops_.empty()) {
      Array<Occasion> occasions(frontier.size());
      for (int64_t row = frontier.begin; Occasion& each : occasions) {
        const int64_t seed = rules_.disjoint ? out_.trees[row++] : row++;
        each = {seeds_.salts.empty() ? 0 : seeds_.salts[seed],
                seeds_.times.empty() ? INFINITY : seeds_.times[seed]};
      }
      options.occasions = std::make_shared<Array<Occasion>>(std::move(occasions));
    }
    Hop& hop = hops_.emplace_back(graph_.Sample(Within(out_.nodes, frontier), options));
    Narrow<int32_t>(known + hop.sources.size(), "the number of nodes in a batch");
    hop.rows = Array<int32_t>(hop.sources.size());
    out_.nodes = Extended(out_.nodes, hop.sources.size());
    const int64_t rows = rules_.disjoint ? NumberInTrees(hop, known) : Number(hop, known);
    out_.nodes.Truncate(rows);
    out_.nodes_per_hop.push_back(rows - known);
    out_.edges_per_hop.push_back(hop.sources.size());
    out_.remote_bytes += hop.remote_bytes;
  }

  // These two give each source its row, and return how many there then are. They write each source
  // as the next node, and move on only if it is new, which needs no branch.
  int64_t Number(Hop& hop, int64_t known) {
    RowTable table(graph_.info().nodes(), out_.nodes.span().first(known), hop.sources.size());
    auto next = static_cast<int32_t>(known);
    for (int64_t edge = 0; edge < hop.sources.size(); ++edge) {
      table.RequestAhead(hop.sources, edge);
      int32_t& row = table.RowOf(out_.nodes[next] = hop.sources[edge]);
      const int32_t is_new = row >> 31;  // All ones, or none.
      hop.rows[edge] = row = (next & is_new) | (row & ~is_new);
      next -= is_new;
    }
    return next;
  }

  int64_t NumberInTrees(Hop& hop, int64_t known) {
    const std::vector<int64_t>& last = tree_starts_.back();
    std::vector<int64_t> starts = {known};
    out_.trees = Extended(out_.trees, hop.sources.size());
    NodeId* nodes = out_.nodes.data();
    TreeTable table;
    auto next = static_cast<int32_t>(known);
    for (int64_t tree = 0; tree + 1 < std::ssize(last); ++tree) {
      const Range edges{hop.offsets[last[tree] - last[0]], hop.offsets[last[tree + 1] - last[0]]};
      int64_t most = edges.size();
      for (const std::vector<int64_t>& own : tree_starts_) most += own[tree + 1] - own[tree];
      table.Begin(most);
      for (const std::vector<int64_t>& own : tree_starts_) {
        for (int64_t row = own[tree]; row < own[tree + 1]; ++row)
          table.RowOf(nodes[row], nodes) = static_cast<int32_t>(row);
      }
      for (int64_t edge = edges.begin; edge < edges.end; ++edge) {
        int32_t& row = table.RowOf(nodes[next] = hop.sources[edge], nodes);
        const int32_t is_new = row >> 31;
        hop.rows[edge] = row = (next & is_new) | (row & ~is_new);
        next -= is_new;
      }
      std::fill(out_.trees.data() + starts.back(), out_.trees.data() + next, tree);
      starts.push_back(next);
    }
    out_.trees.Truncate(next);
    tree_starts_.push_back(std::move(starts));
    return next;
  }

  // Replaces the drawn edges. It reads the lists of a few nodes at a time, as most edges leave.
  void Induce() {
    constexpr int64_t kListsAtOnce = 8192;
    const SampleOptions all =
        OptionsOf(std::vector(std::max<size_t>(graph_.info().edge_types.size(), 1), kAllNeighbors));
    const int64_t bytes = all.columns.bytes;
    NodeIndex index(out_.nodes.size());
    std::vector<int32_t> first_rows;
    for (int32_t row = 0; row < out_.nodes.size(); ++row) {
      if (Index(index.Insert(out_.nodes[row])) == std::ssize(first_rows)) first_rows.push_back(row);
    }
    hops_.clear();
    for (const Range some : Chunks(out_.nodes.size(), kListsAtOnce)) {
      const Neighbors listed = graph_.Sample(Within(out_.nodes, some), all);
      std::vector<std::pair<int64_t, int32_t>> kept;
      Hop& hop = hops_.emplace_back(Neighbors{.offsets = Array<int64_t>(some.size() + 1, 0)});
      for (int64_t at = 0; at < some.size(); hop.offsets[++at] = std::ssize(kept)) {
        for (int64_t edge = listed.offsets[at]; edge < listed.offsets[at + 1]; ++edge) {
          index.RequestAhead(listed.sources, edge);
          if (const std::optional<Row> found = index.Find(listed.sources[edge]))
            kept.emplace_back(edge, first_rows[Index(*found)]);
        }
      }
      const auto keep = [&]<class T>(const Array<T>& values, int64_t width) {
        Array<T> fewer(values.empty() ? 0 : std::ssize(kept) * width);
        for (int64_t at = 0; at * width < fewer.size(); ++at)
          std::copy_n(&values[kept[at].first * width], width, &fewer[at * width]);
        return fewer;
      };
      hop.places = keep(listed.places, 1);
      hop.types = keep(listed.types, 1);
      hop.edge_weights = keep(listed.edge_weights, 1);
      hop.edge_data = keep(listed.edge_data, bytes);
      hop.rows = Array<int32_t>(std::ssize(kept));
      std::ranges::transform(kept, hop.rows.begin(), &std::pair<int64_t, int32_t>::second);
      out_.remote_bytes += listed.remote_bytes;
    }
    out_.edges_per_hop.clear();
  }

  template <class T>
  Array<T> Join(Array<T> Neighbors::* member) const {
    int64_t size = 0;
    for (const Hop& hop : hops_) size += (hop.*member).size();
    Array<T> all(size);
    for (T* next = all.data(); const Hop& hop : hops_)
      next = std::ranges::copy(hop.*member, next).out;
    return all;
  }

  void ListEdges() {
    out_.places = Join(&Neighbors::places);
    out_.types = Join(&Neighbors::types);
    out_.weights = Join(&Neighbors::edge_weights);
    out_.edge_data = Join(&Neighbors::edge_data);
    out_.edges = Array<int64_t>(2 * out_.places.size());
    int64_t* sources = out_.edges.data();
    for (int64_t target = 0; const Hop& hop : hops_) {
      int64_t* targets = sources + out_.places.size();
      for (int64_t at = 0; at + 1 < hop.offsets.size(); ++at)
        std::fill(targets + hop.offsets[at], targets + hop.offsets[at + 1], target++);
      sources = std::ranges::copy(hop.rows, sources).out;
    }
  }

  const DistGraph& graph_;
  const PlacedRules& rules_;
  const Seeds& seeds_;
  RandomKey key_;
  Subgraph out_;
  std::vector<Hop> hops_;
  // For the seeds and each hop: where each tree's rows start, and one more.
  std::vector<std::vector<int64_t>> tree_starts_;
};

}  // namespace

Subgraph SamplePlaced(const DistGraph& graph, const PlacedRules& rules, const Seeds& seeds,
                      RandomKey key) {
  return PlacedSampler(graph, rules, seeds, key).Run();
}

}  // namespace mqgnn
