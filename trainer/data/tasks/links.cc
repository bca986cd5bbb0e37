#include "trainer/data/tasks/links.h"

#include <numeric>
#include <set>

#include "common/base/chunks.h"
#include "common/graph/held_out_links.h"
#include "common/graph/node_index.h"
#include "common/graph/node_types.h"
#include "common/graph/scan.h"

namespace mqgnn {
namespace {

constexpr int64_t kBucketsPerStep = 16;
constexpr int64_t kPairsAtOnce = int64_t{1} << 16;
constexpr int64_t kBytesPerPair =
    96;                             // Its ends, as ordinals, nodes and rows; its target and score.
constexpr int64_t kLeastSteps = 4;  // Of an epoch.
constexpr int kMostAttempts = 64;   // To find a pair that is no edge.

Ordinal DrawFrom(Range ordinals, RandomKey key, int64_t counter) {
  return Ordinal{ordinals.begin + key.Below(ordinals.size(), counter)};
}

// Each pair of nodes may be a negative of just one split.
Split SplitOfNegative(Ordinal one, Ordinal other) {
  const RandomKey key = RandomKey::For(Purpose::kSplit, 0).With(Index(std::min(one, other)));
  return key.Below(2, Index(std::max(one, other))) == 0 ? Split::kValid : Split::kTest;
}

std::span<const Ordinal> ListAt(const Rows& rows, int64_t i) {
  constexpr int64_t kBytes = sizeof(Ordinal);
  return rows.As<Ordinal>().subspan(rows.offsets[i] / kBytes,
                                    (rows.offsets[i + 1] - rows.offsets[i]) / kBytes);
}

}  // namespace

LinkType::LinkType(const GraphInfo& graph) : directed(graph.directed) {
  const Column* column = graph.FindColumn(kLinkColumns[Index(Split::kTest)]);
  if (column == nullptr) {
    throw InputError(
        "the dataset holds no links out; partition it with --link-split 0.85,0.05,0.1, or with "
        "--valid-edges and --test-edges");
  }
  if (column->field_names.empty()) return;
  type = EdgeTypeNamed(graph, column->field_names[0]);
  reverse_type = ReverseOf(graph, type).value_or(type);
  const EdgeType& edges = graph.edge_types[type];
  source_type = edges.source;
  target_type = edges.target;
  directed = edges.directed;
  for (const std::string& name : std::span(column->field_names).subspan(1)) {
    const int mirror = EdgeTypeNamed(graph, name);
    mirrors.insert(mirrors.end(), {mirror, ReverseOf(graph, mirror).value_or(mirror)});
  }
}

Array<float> PopularityOf(const DistGraph& graph, std::span<const NodeId> nodes) {
  const LinkType links(graph.info());
  Array<float> counts(std::ssize(nodes), 1);
  for (const int type : std::set{links.type, links.reverse_type}) {
    std::vector<EdgeQuery> queries;
    for (const NodeId node : nodes) queries.push_back({.node = node, .type = type});
    const EdgeAnswers found = graph.Ask(queries);
    for (int64_t i = 0; i < counts.size(); ++i)
      counts[i] += static_cast<float>(found.answers[i].edges);
  }
  return counts;
}

Links::Links(const Job& job, const Options& options)
    : job_(job),
      negatives_(options.negatives),
      type_(job.graph.info()),
      anchor_type_(type_.directed ? type_.target_type : type_.source_type),
      anchors_(OrdinalsOfType(job.graph.info(), anchor_type_)),
      others_(
          OrdinalsOfType(job.graph.info(), type_.directed ? type_.source_type : type_.target_type)),
      by_ordinal_(NodesByOrdinal(job.graph)) {
  if (const size_t types = job.graph.info().edge_types.size(); types > 1) {
    stored_.by_type.resize(types);
    stored_.by_type[type_.reverse_type] = kAllNeighbors;
  }
  own_ = OwnEdges();
  edges_ = SumOverRanks(job.comm, std::vector{std::ssize(own_)})[0];
  const int64_t batch_size =
      std::clamp<int64_t>(CeilDiv(edges_, kLeastSteps), 1, options.batch_size);
  buckets_per_step_ = std::min(kBucketsPerStep, batch_size);
  buckets_.resize(CeilDiv(edges_, batch_size) * buckets_per_step_);
  std::iota(buckets_.begin(), buckets_.end(), 0);
  hidden_ = {.key = RandomKey::For(Purpose::kOrder, 0).With(-1),
             .buckets = std::ssize(buckets_),
             .types = {type_.type, type_.reverse_type},
             .mirrors = type_.mirrors};
  const auto bucket_of = [this](Pair pair) { return hidden_.BucketOf(pair.anchor, pair.other); };
  std::vector<int64_t> counts(buckets_.size());
  for (const Pair pair : own_) ++counts[bucket_of(pair)];
  global_counts_ = SumOverRanks(job.comm, counts);
  starts_ = {0};
  std::partial_sum(counts.begin(), counts.end(), std::back_inserter(starts_));
  std::vector<Pair> sorted(own_.size());
  for (const Pair pair : own_) {
    const int64_t bucket = bucket_of(pair);
    sorted[starts_[bucket + 1] - counts[bucket]--] = pair;
  }
  own_ = std::move(sorted);
}

// An undirected edge within one type is stored at both ends, and counts at one.
bool Links::Counts(Pair pair) const {
  return type_.directed || anchors_ != others_ ? pair.anchor != pair.other
                                               : pair.anchor < pair.other;
}

std::vector<Links::Pair> Links::OwnEdges() const {
  Array<Ordinal> ordinal_of(by_ordinal_.size());
  for (int64_t i = 0; i < by_ordinal_.size(); ++i) ordinal_of[Index(by_ordinal_[i])] = Ordinal{i};
  std::vector<Pair> pairs;
  for (const Range ids : job_.OwnIds(anchor_type_)) {
    ScanNeighbors(job_.graph, ids, stored_, [&](auto nodes, const Neighbors& all) {
      for (int64_t i = 0; i < std::ssize(nodes); ++i) {
        for (int64_t e = all.offsets[i]; e < all.offsets[i + 1]; ++e) {
          const Pair pair{all.ordinals[i], ordinal_of[Index(all.sources[e])]};
          if (Counts(pair)) pairs.push_back(pair);
        }
      }
    });
  }
  return pairs;
}

Seeds Links::SeedsOf(std::span<const Pair> pairs, std::span<const float> targets) const {
  std::vector<NodeId> ends;
  for (const auto [anchor, other] : pairs) {
    ends.insert(ends.end(), {by_ordinal_[Index(anchor)], by_ordinal_[Index(other)]});
  }
  Seeds seeds = SeedsOfPairs(ends);
  seeds.targets = Array<float>::CopyOf(targets);
  return seeds;
}

// A negative here is any pair that shares an end with the edge. Few of those are edges.
Seeds Links::Take(const BatchPlan::Step& step) const {
  std::vector<Pair> pairs;
  std::vector<float> targets;
  int64_t global_edges = 0;
  for (const int64_t bucket : step.items) {
    global_edges += global_counts_[bucket];
    for (int64_t at = starts_[bucket]; at < starts_[bucket + 1]; ++at) {
      const Pair edge = own_[at];
      const RandomKey key =
          step.sampling_key.With(-1).With(Index(edge.anchor)).With(Index(edge.other));
      pairs.push_back(edge);
      targets.push_back(1);
      for (int64_t i = 0; i < negatives_; ++i) {
        const bool keeps_anchor = key.Below(2, 2 * i) == 0;
        pairs.push_back(keeps_anchor ? Pair{edge.anchor, DrawFrom(others_, key, 2 * i + 1)}
                                     : Pair{DrawFrom(anchors_, key, 2 * i + 1), edge.other});
        targets.push_back(0);
      }
    }
  }
  Seeds seeds = SeedsOf(pairs, targets);
  seeds.global_count = std::max<int64_t>(1, global_edges * (1 + negatives_));
  seeds.hidden = hidden_;
  seeds.hidden.hidden = step.items;
  return seeds;
}

// A node with itself counts as one.
std::vector<bool> Links::AreEdges(std::span<const Pair> pairs) const {
  NodeIndex index(std::ssize(pairs));
  for (const Pair pair : pairs) index.Insert(by_ordinal_[Index(pair.anchor)]);
  std::vector<EdgeQuery> queries;
  queries.reserve(pairs.size());
  for (const auto [anchor, other] : pairs) {
    queries.push_back({by_ordinal_[Index(anchor)], static_cast<uint64_t>(other), type_.reverse_type,
                       EdgeQuery::Kind::kFind});
  }
  const EdgeAnswers trained = job_.graph.Ask(queries);
  const Rows valid = job_.graph.Read(index.nodes(), kLinkColumns[Index(Split::kValid)]);
  const Rows test = job_.graph.Read(index.nodes(), kLinkColumns[Index(Split::kTest)]);
  std::vector<bool> found;
  for (const auto [anchor, other] : pairs) {
    const int64_t i = Index(index.Insert(by_ordinal_[Index(anchor)]));
    found.push_back(anchor == other || trained.answers[std::ssize(found)].node != kNoNode ||
                    std::ranges::binary_search(ListAt(valid, i), other) ||
                    std::ranges::binary_search(ListAt(test, i), other));
  }
  return found;
}

std::vector<Links::Pair> Links::OwnHeldOut(Split split) const {
  const Array<NodeId> nodes = job_.OwnNodes(anchor_type_);
  const Rows ordinals = job_.graph.Read(nodes, kOrdinalColumn);
  const Rows lists = job_.graph.Read(nodes, kLinkColumns[Index(split)]);
  std::vector<Pair> links;
  for (int64_t i = 0; const Ordinal anchor : ordinals.As<Ordinal>()) {
    for (const Ordinal other : ListAt(lists, i++)) {
      if (!Contains(others_, other)) throw InputError("the dataset holds out a link to no node");
      if (Counts({anchor, other})) links.push_back({anchor, other});
    }
  }
  return links;
}

void Links::RequireRoom(int64_t negatives) const {
  const int64_t links =
      std::ssize(OwnHeldOut(Split::kValid)) + std::ssize(OwnHeldOut(Split::kTest));
  const double needed = static_cast<double>(links) * (1.0 + negatives) * kBytesPerPair;
  if (needed <= static_cast<double>(job_.memory.left())) return;
  throw InputError(
      "{} with {} each need {} bytes, and {} are available to this rank; lower --eval-negatives, "
      "hold fewer links out, or raise --memory",
      FormatCount(links, "held-out link"), FormatCount(negatives, "negative"),
      FormatCount(static_cast<int64_t>(std::min(needed, 9e18))), FormatCount(job_.memory.left()));
}

Seeds Links::HeldOut(Split split, int64_t negatives, bool ranking) const {
  std::vector<Pair> pairs;  // Each link, and then a place for each of its negatives.
  for (const Pair link : OwnHeldOut(split)) pairs.insert(pairs.end(), 1 + negatives, link);
  std::vector<float> targets(pairs.size(), -1);  // While a negative is still to be found.
  for (const Range some : Chunks(std::ssize(pairs), kPairsAtOnce)) {
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      std::vector<int64_t> open;
      std::vector<Pair> drawn;
      bool wanting = false;
      for (int64_t at = some.begin; at < some.end; ++at) {
        const int64_t place = at % (1 + negatives);
        if (place == 0) targets[at] = 1;
        if (targets[at] >= 0) continue;
        const Pair link = pairs[at];
        const RandomKey key = RandomKey::For(Purpose::kEvaluation, 0)
                                  .With(Index(link.anchor))
                                  .With(Index(link.other))
                                  .With(place);
        const Pair pair{ranking ? link.anchor : DrawFrom(anchors_, key, 2L * attempt),
                        DrawFrom(others_, key, 2L * attempt + 1)};
        wanting = true;
        if (SplitOfNegative(pair.anchor, pair.other) != split) continue;
        open.push_back(at);
        drawn.push_back(pair);
      }
      if (!wanting) break;
      const std::vector<bool> edges = AreEdges(drawn);
      for (size_t i = 0; i < open.size(); ++i) {
        if (edges[i]) continue;
        pairs[open[i]] = drawn[i];
        targets[open[i]] = 0;
      }
    }
  }
  size_t kept = 0;  // A node with an edge to nearly all others gets fewer negatives.
  for (size_t at = 0; at < pairs.size(); ++at) {
    if (targets[at] < 0) continue;
    pairs[kept] = pairs[at];
    targets[kept++] = targets[at];
  }
  Seeds seeds = SeedsOf(std::span(pairs).first(kept), std::span(targets).first(kept));
  seeds.global_count = SumOverRanks(job_.comm, std::vector{seeds.count})[0];
  return seeds;
}

}  // namespace mqgnn
