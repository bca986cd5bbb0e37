#include "trainer/data/tasks/links.h"

#include <numeric>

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

std::pair<Ordinal, int> SourceAndRelation(Link link) { return {link.source, link.relation}; }

// The same for a pair in any layout of ranks.
RandomKey KeyOf(RandomKey key, std::array<Ordinal, 2> ends, int relation) {
  key = key.With(Index(ends[0])).With(Index(ends[1]));
  return relation == 0 ? key : key.With(-1).With(relation);
}

}  // namespace

Links::Packed Links::Packed::Of(Link link) {
  return {link.target, HeldOutEntry(link.source, link.relation)};
}

Link Links::Packed::link() const { return {SourceOfLink(rest), target, TypeOfLink(rest)}; }

Links::Links(const Job& job, const Options& options)
    : job_(job),
      options_(options),
      types_(LinkTypesOf(job.graph.info())),
      ends_(job.graph.info(), types_),
      by_ordinal_(NodesByOrdinal(job.graph)) {
  const GraphInfo& info = job.graph.info();
  for (int type = 0; type < CountNodeTypes(info); ++type)
    ordinals_.push_back(OrdinalsOfType(info, type));
  answers_ = types_[0].is_relation ? Range{0, info.nodes()} : ordinals_[types_[0].target_type];
  own_ = OwnEdges();
  edges_ = SumOverRanks(job.comm, std::vector{std::ssize(own_)})[0];
  const int64_t batch_size =
      std::clamp<int64_t>(CeilDiv(edges_, kLeastSteps), 1, options.batch_size);
  buckets_per_step_ = std::min(kBucketsPerStep, batch_size);
  buckets_.resize(CeilDiv(edges_, batch_size) * buckets_per_step_);
  std::iota(buckets_.begin(), buckets_.end(), 0);
  hidden_ = {.key = RandomKey::For(Purpose::kOrder, 0).With(-1),
             .buckets = std::ssize(buckets_),
             .types = {types_[0].type, types_[0].reverse_type},
             .mirrors = types_[0].mirrors};
  for (const LinkType& type : std::span(types_).subspan(1))
    hidden_.mirrors.insert(hidden_.mirrors.end(), {type.type, type.reverse_type});
  const auto bucket_of = [this](Packed packed) {
    return hidden_.BucketOf(packed.link().source, packed.target);
  };
  std::vector<int64_t> counts(buckets_.size());
  for (const Packed link : own_) ++counts[bucket_of(link)];
  global_counts_ = SumOverRanks(job.comm, counts);
  starts_ = {0};
  std::partial_sum(counts.begin(), counts.end(), std::back_inserter(starts_));
  std::vector<Packed> sorted(own_.size());
  for (const Packed link : own_) {
    const int64_t bucket = bucket_of(link);
    sorted[starts_[bucket + 1] - counts[bucket]--] = link;
  }
  own_ = std::move(sorted);
}

int64_t Links::bytes() const {
  return std::ssize(std::as_bytes(std::span(own_))) + std::ssize(std::as_bytes(std::span(given_))) +
         by_ordinal_.bytes();
}

void Links::AddNegatives(const NodeListFile& list) {
  const GraphInfo& info = job_.graph.info();
  const ListedRows rows(job_, list, std::array{types_[0].source_type, types_[0].target_type}, {},
                        RelationsOfLinks(info));
  const Rows read = job_.graph.Read(rows.nodes, kOrdinalColumn);
  const std::span<const Ordinal> ends = read.As<Ordinal>();
  for (int64_t row = 0; row < rows.size(); ++row)
    given_.push_back({ends[2 * row], ends[2 * row + 1],
                      rows.relations.empty() ? 0 : static_cast<int>(rows.relations[row])});
  for (const Range some : Chunks(rows.size(), kPairsAtOnce)) {
    for (int64_t row = some.begin; const bool is_edge : AreEdges(Within(given_, some))) {
      if (is_edge)
        throw InputError("{}: that pair is a link, or a node with itself, so it is no negative",
                         rows.Where(row));
      ++row;
    }
  }
  for (const Link pair : std::vector(given_)) {
    if (types_[pair.relation].symmetric())
      given_.push_back({pair.target, pair.source, pair.relation});
  }
  std::ranges::stable_sort(given_, {}, SourceAndRelation);
}

std::vector<Links::Packed> Links::OwnEdges() const {
  Array<Ordinal> ordinal_of(by_ordinal_.size());
  for (int64_t i = 0; i < by_ordinal_.size(); ++i) ordinal_of[Index(by_ordinal_[i])] = Ordinal{i};
  std::vector<Packed> links;
  const auto add = [&](auto nodes, const Neighbors& all) {
    for (int64_t i = 0; i < std::ssize(nodes); ++i) {
      for (int64_t e = all.offsets[i]; e < all.offsets[i + 1]; ++e) {
        const int type = all.types.empty() ? 0 : all.types[e];
        if (const auto link = ends_.Of(all.ordinals[i], ordinal_of[Index(all.sources[e])], type))
          links.push_back(Packed::Of(*link));
      }
    }
  };
  for (const int type : ends_.node_types()) {
    for (const Range ids : job_.OwnIds(type)) ScanNeighbors(job_.graph, ids, ends_.edges(), add);
  }
  return links;
}

std::array<Ordinal, 2> Links::EndsOf(Link link) const {
  if (types_[link.relation].directed) return {link.target, link.source};
  return {link.source, link.target};
}

Link Links::WithEnd(Link link, int end, RandomKey key, int64_t counter) const {
  const LinkType& type = types_[link.relation];
  if ((end == 0) == type.directed) {
    link.target = DrawFrom(ordinals_[type.target_type], key, counter);
  } else {
    link.source = DrawFrom(ordinals_[type.source_type], key, counter);
  }
  return link;
}

// Links without a direction are found at their lower end, which would give them away to a decoder
// that has one.
Link Links::Oriented(Link link) const {
  if (!types_[link.relation].symmetric()) return link;
  const auto [low, high] = std::minmax(link.source, link.target);
  const bool turned =
      RandomKey::For(Purpose::kOrder, 0).With(Index(low)).Below(2, Index(high)) == 1;
  return {turned ? high : low, turned ? low : high, link.relation};
}

Seeds Links::SeedsOf(std::span<const Link> pairs, std::span<const float> targets) const {
  std::vector<NodeId> ends;
  std::vector<Row> relations;
  for (const Link pair : pairs) {
    const auto [source, target, relation] = Oriented(pair);
    ends.insert(ends.end(), {by_ordinal_[Index(source)], by_ordinal_[Index(target)]});
    relations.push_back(Row{relation});
  }
  Seeds seeds = SeedsOfPairs(ends);
  seeds.targets = Array<float>::CopyOf(targets);
  if (types_[0].is_relation) seeds.relations = Picking(relations, std::ssize(types_));
  return seeds;
}

// All ranks draw the same rivals, without replacement.
Seeds Links::AgainstShared(std::span<const Link> links, RandomKey key) const {
  std::vector<Ordinal> drawn(std::min(options_.negatives, answers_.size()));
  const Permutation order(answers_.size(), key);
  for (int64_t i = 0; Ordinal& rival : drawn) rival = Ordinal{answers_.begin + order(i++)};
  std::ranges::sort(drawn);
  Seeds seeds = SeedsOf(links, {});
  AddRivals(seeds, NodesOf(by_ordinal_, drawn));
  Rivals& rivals = seeds.rivals;
  rivals.sides = types_[0].both_ways() ? 2 : 1;
  rivals.share = static_cast<float>(drawn.size()) / static_cast<float>(answers_.size());
  const auto column_from = [&](int64_t ordinal) {
    return 1 + (std::ranges::lower_bound(drawn, Ordinal{ordinal}) - drawn.begin());
  };
  const auto column_of = [&](Ordinal node) {
    return std::ranges::binary_search(drawn, node) ? column_from(Index(node)) : 0;
  };
  std::vector<int64_t> excluded;
  std::vector<int64_t> spans;
  for (int side = 0; side < rivals.sides; ++side) {
    for (const Link found : links) {
      const Link link = Oriented(found);
      const LinkType& type = types_[link.relation];
      const auto [asking, answer] =
          side == 0 ? std::pair(link.source, link.target) : std::pair(link.target, link.source);
      excluded.insert(excluded.end(),
                      {column_of(answer), type.is_relation ? 0 : column_of(asking)});
      if (!type.is_relation || ordinals_.size() == 1) continue;
      const Range fitting = ordinals_[side == 0 ? type.target_type : type.source_type];
      spans.insert(spans.end(), {column_from(fitting.begin), column_from(fitting.end)});
    }
  }
  rivals.excluded = Array<int64_t>::CopyOf(excluded);
  rivals.spans = Array<int64_t>::CopyOf(spans);
  return seeds;
}

// A negative here is any pair that shares an end with the edge. Few of those are edges.
Seeds Links::AgainstOwn(std::span<const Link> links, RandomKey key) const {
  std::vector<Link> pairs;
  std::vector<float> targets;
  for (const Link link : links) {
    const RandomKey own = KeyOf(key, EndsOf(link), link.relation);
    pairs.push_back(link);
    targets.push_back(1);
    const auto given =
        std::ranges::equal_range(given_, SourceAndRelation(Oriented(link)), {}, SourceAndRelation);
    for (int64_t i = 0; i < options_.negatives; ++i) {
      pairs.push_back(!given.empty() && (i + own.Below(2, -1)) % 2 == 0
                          ? given[own.Below(std::ssize(given), 2 * i)]
                          : WithEnd(link, own.Below(2, 2 * i) == 0 ? 1 : 0, own, 2 * i + 1));
      targets.push_back(0);
    }
  }
  Seeds seeds = SeedsOf(pairs, targets);
  seeds.group = 1 + options_.negatives;
  return seeds;
}

Seeds Links::Take(const BatchPlan::Step& step) const {
  std::vector<Link> links;
  int64_t global_edges = 0;
  for (const int64_t bucket : step.items) {
    global_edges += global_counts_[bucket];
    std::ranges::transform(Within(own_, {starts_[bucket], starts_[bucket + 1]}),
                           std::back_inserter(links), &Packed::link);
  }
  const RandomKey key = step.sampling_key.With(-1);
  Seeds seeds = options_.shared ? AgainstShared(links, key) : AgainstOwn(links, key);
  seeds.global_count = std::max<int64_t>(1, global_edges * seeds.group);
  if (!options_.hides) return seeds;
  seeds.hidden = hidden_;
  seeds.hidden.hidden = step.items;
  return seeds;
}

// A node with itself counts as one.
std::vector<bool> Links::AreEdges(std::span<const Link> pairs) const {
  NodeIndex index(std::ssize(pairs));
  std::vector<EdgeQuery> queries;
  queries.reserve(pairs.size());
  for (const Link pair : pairs) {
    const auto [node, other] = EndsOf(pair);
    index.Insert(by_ordinal_[Index(node)]);
    queries.push_back({by_ordinal_[Index(node)], static_cast<uint64_t>(other),
                       types_[pair.relation].reverse_type, EdgeQuery::Kind::kFind});
  }
  const EdgeAnswers trained = job_.graph.Ask(queries);
  const Rows valid = job_.graph.Read(index.nodes(), kLinkColumns[Index(Split::kValid)]);
  const Rows test = job_.graph.Read(index.nodes(), kLinkColumns[Index(Split::kTest)]);
  std::vector<bool> found;
  for (const Link pair : pairs) {
    const auto [node, other] = EndsOf(pair);
    const LinkType& type = types_[pair.relation];
    const int64_t i = Index(index.Insert(by_ordinal_[Index(node)]));
    const int64_t entry = HeldOutEntry(other, type.is_relation ? type.reverse_type : 0);
    found.push_back(node == other || trained.answers[std::ssize(found)].node != kNoNode ||
                    std::ranges::binary_search(HeldOutAt(valid, i), entry) ||
                    std::ranges::binary_search(HeldOutAt(test, i), entry));
  }
  return found;
}

void Links::RequireRoom(int64_t negatives) const {
  const int64_t links = std::ssize(ends_.OwnHeldOut(job_, Split::kValid)) +
                        std::ssize(ends_.OwnHeldOut(job_, Split::kTest));
  const double needed = static_cast<double>(links) * (1.0 + negatives) * kBytesPerPair;
  if (needed <= static_cast<double>(job_.memory.left())) return;
  throw InputError(
      "{} with {} each need {} bytes, and {} are available to this rank; lower --eval-negatives, "
      "hold fewer links out, or raise --memory",
      FormatCount(links, "held-out link"), FormatCount(negatives, "negative"),
      FormatCount(static_cast<int64_t>(std::min(needed, 9e18))), FormatCount(job_.memory.left()));
}

Seeds Links::HeldOut(Split split, int64_t negatives, bool ranking) const {
  std::vector<Link> pairs;  // Each link, and then a place for each of its negatives.
  for (const Link link : ends_.OwnHeldOut(job_, split))
    pairs.insert(pairs.end(), 1 + negatives, link);
  std::vector<float> targets(pairs.size(), -1);  // While a negative is still to be found.
  for (const Range some : Chunks(std::ssize(pairs), kPairsAtOnce)) {
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      std::vector<int64_t> open;
      std::vector<Link> drawn;
      bool wanting = false;
      for (int64_t at = some.begin; at < some.end; ++at) {
        const int64_t place = at % (1 + negatives);
        if (place == 0) targets[at] = 1;
        if (targets[at] >= 0) continue;
        const Link link = pairs[at];
        const RandomKey key =
            KeyOf(RandomKey::For(Purpose::kEvaluation, 0), EndsOf(link), link.relation).With(place);
        const Link pair =
            WithEnd(ranking ? link : WithEnd(link, 0, key, 2L * attempt), 1, key, 2L * attempt + 1);
        wanting = true;
        if (SplitOfNegative(pair.source, pair.target) != split) continue;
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
