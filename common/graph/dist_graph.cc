#include "common/graph/dist_graph.h"

#include <algorithm>
#include <numeric>

#include "common/base/error.h"
#include "common/graph/merge_neighbors.h"
#include "common/graph/node_index.h"
#include "common/graph/node_types.h"
#include "common/graph/sparse_rows.h"
#include "common/graph/stored_part.h"

namespace mqgnn {
namespace {

// Small enough to cross a slow link well within a time-out, and for the smallest server.
constexpr int64_t kPreferredReplyBytes = int64_t{32} << 20;

int64_t RowsPerRequest(const Column& column) {
  const int64_t bytes = column.ragged ? 1024 : column.row_bytes();
  return std::clamp<int64_t>(kPreferredReplyBytes / bytes, 1, kMaxRequestNodes);
}

int64_t NodesPerRequest(int64_t most_edges, int64_t more_bytes) {
  const int64_t bytes = 32 + (12 + more_bytes) * (most_edges == INT64_MAX ? 32 : most_edges);
  return std::max<int64_t>(kPreferredReplyBytes / bytes, 1);
}

template <class T>
std::vector<T> Collect(std::vector<std::future<T>> futures) {
  std::vector<T> answers;
  answers.reserve(futures.size());
  for (std::future<T>& future : futures) answers.push_back(future.get());
  return answers;
}

std::vector<int64_t> PositionsOf(const Array<const float*>& addresses, bool found) {
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < addresses.size(); ++i) {
    if ((addresses[i] != nullptr) == found) positions.push_back(i);
  }
  return positions;
}

}  // namespace

Sums SumQuery::Piece(int64_t first, int64_t most) const {
  const int64_t begin = offsets_[first];
  const auto starts = std::span(offsets_).subspan(first, std::min(most, count() - first) + 1);
  const auto past = std::ranges::lower_bound(starts, begin + kMaxRequestNodes);
  Array<int64_t> offsets = Array<int64_t>::CopyOf({starts.begin(), past});
  for (int64_t& offset : offsets) offset -= begin;
  const int64_t terms = offsets[offsets.size() - 1];
  return {.offsets = std::move(offsets),
          .nodes = Array<NodeId>::CopyOf(std::span(nodes_).subspan(begin, terms)),
          .weights = Array<float>::CopyOf(std::span(weights_).subspan(begin, terms))};
}

DistGraph::DistGraph(GraphInfo info, const std::vector<std::shared_ptr<Part>>& holders)
    : info_(std::move(info)), ranges_(info_), by_type_(PartRanges::ByType(info_)) {
  for (const bool mapped : {true, false}) {
    for (int part = 0; part < info_.num_parts(); ++part) {
      if ((holders[part]->Stored(part) != nullptr) == mapped &&
          std::ranges::find(holders_, holders[part]) == holders_.end()) {
        holders_.push_back(holders[part]);
      }
    }
    if (mapped) mapped_holders_ = num_holders();
  }
  for (int part = 0; part < info_.num_parts(); ++part) {
    holder_of_part_.push_back(
        static_cast<int>(std::ranges::find(holders_, holders[part]) - holders_.begin()));
    const StoredPart* stored = holders[part]->Stored(part);
    paged_ |= stored != nullptr && stored->paged;
    for (int type = 0; type < CountNodeTypes(info_); ++type) {
      NodeRun& run = runs_.emplace_back(by_type_.range(static_cast<int>(runs_.size())), type);
      const Column* column = FeaturesOfType(info_, type);
      if (column == nullptr) continue;
      run.width = column->sparse() ? 0 : column->width;
      if (stored != nullptr) run.mapped = stored->columns.at(column->name).data.data();
    }
  }
}

bool DistGraph::all_mapped() const { return mapped_holders_ == num_holders(); }

const Column& DistGraph::FeaturesOf(NodeId node) const {
  return info_.GetColumn(ColumnNameOf(info_, TypeOf(node), kFeatureColumn));
}

int64_t DistGraph::CountFeatureValues(std::span<const NodeId> nodes) const {
  int64_t values = 0;
  for (const NodeId node : nodes) values += FeatureWidth(node);
  return values;
}

std::vector<Range> DistGraph::WithFeatures(std::span<const Range> ids) const {
  std::vector<Range> found;
  for (const NodeRun& run : runs_) {
    for (const auto [begin, end] : ids) {
      const Range both{std::max(begin, run.ids.begin), std::min(end, run.ids.end)};
      if (run.width > 0 && both.size() > 0) found.push_back(both);
    }
  }
  return found;
}

DistGraph::Routes DistGraph::Route(std::span<const NodeId> nodes, int64_t most_per_request) const {
  const int64_t count = std::ssize(nodes);
  Array<int> holder_of(count);
  std::vector<int64_t> next(holders_.size() + 1);
  for (int64_t i = 0; i < count; ++i) {
    holder_of[i] = HolderOf(nodes[i]);
    ++next[holder_of[i] + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());

  Routes routes{.nodes = Array<NodeId>(count), .positions = Array<int64_t>(count)};
  for (int holder = 0; holder < num_holders(); ++holder) {
    const int64_t most = holder < mapped_holders_ ? kMaxRequestNodes : most_per_request;
    for (int64_t begin = next[holder]; begin < next[holder + 1]; begin += most) {
      const int64_t size = std::min(most, next[holder + 1] - begin);
      routes.requests.push_back({.holder = holders_[holder].get(),
                                 .nodes = routes.nodes.span().subspan(begin, size),
                                 .positions = routes.positions.span().subspan(begin, size)});
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = next[holder_of[i]]++;
    routes.nodes[at] = nodes[i];
    routes.positions[at] = i;
  }
  return routes;
}

Neighbors DistGraph::Sample(std::span<const NodeId> nodes, const SampleOptions& options) const {
  const int64_t count = std::ssize(nodes);
  const int64_t most =
      all_mapped() ? kMaxRequestNodes : NodesPerRequest(options.MostEdges(), options.columns.bytes);
  if (holders_.size() == 1 && count > 0 && count <= most) {
    return holders_[0]->Sample(nodes, options).get();
  }
  const Routes routes = Route(nodes, most);
  std::vector<std::future<Neighbors>> futures;
  futures.reserve(routes.requests.size());
  for (const Request& request : routes.requests) {
    SampleOptions own = options;
    if (options.occasions) {
      Array<Occasion> some(std::ssize(request.positions));
      for (int64_t i = 0; const int64_t at : request.positions)
        some[i++] = (*options.occasions)[at];
      own.occasions = std::make_shared<Array<Occasion>>(std::move(some));
    }
    futures.push_back(request.holder->Sample(request.nodes, own));
  }
  return MergeNeighbors(Collect(std::move(futures)), routes.positions, options);
}

template <class Query, class Send>
auto DistGraph::Distribute(std::span<const Query> queries, int64_t most, Routes& routes,
                           Send send) const {
  Array<NodeId> nodes(std::ssize(queries));
  std::ranges::transform(queries, nodes.begin(), &Query::node);
  routes = Route(nodes, most);
  Array<Query> routed(nodes.size());
  for (int64_t i = 0; i < nodes.size(); ++i) routed[i] = queries[routes.positions[i]];
  std::vector<decltype(send(*holders_[0], queries))> futures;
  futures.reserve(routes.requests.size());
  for (const Request& request : routes.requests) {
    const int64_t first = request.nodes.data() - routes.nodes.data();
    futures.push_back(send(*request.holder, routed.span().subspan(first, request.nodes.size())));
  }
  return Collect(std::move(futures));
}

EdgeAnswers DistGraph::Ask(std::span<const EdgeQuery> queries) const {
  const int64_t count = std::ssize(queries);
  const int64_t most = kPreferredReplyBytes / int64_t{sizeof(EdgeAnswer)} / 4;
  const auto send = [](Part& holder, std::span<const EdgeQuery> some) { return holder.Ask(some); };
  if (holders_.size() == 1 && count > 0 && (all_mapped() || count <= most))
    return send(*holders_[0], queries).get();
  Routes routes;
  EdgeAnswers out{Array<EdgeAnswer>(count)};
  for (int64_t next = 0; const EdgeAnswers& some : Distribute(queries, most, routes, send)) {
    for (const EdgeAnswer& answer : some.answers) out.answers[routes.positions[next++]] = answer;
    out.remote_bytes += some.remote_bytes;
  }
  return out;
}

Events DistGraph::Recall(std::span<const EventQuery> queries, const EventOptions& options) const {
  const int64_t count = std::ssize(queries);
  const int64_t width = info_.edge_feature_width();
  const int64_t most = NodesPerRequest(options.MostEvents(info_), 4 + 4 * width);
  const auto send = [&](Part& holder, std::span<const EventQuery> some) {
    return holder.Recall(some, options);
  };
  if (holders_.size() == 1 && count > 0 && (all_mapped() || count <= most))
    return send(*holders_[0], queries).get();
  Routes routes;
  const std::vector<Events> answers = Distribute(queries, most, routes, send);
  return Events::Merge(answers, routes.positions, width);
}

std::vector<Rows> DistGraph::Fetch(const Routes& routes, const Column& column) const {
  std::vector<std::future<Rows>> futures;
  futures.reserve(routes.requests.size());
  for (const Request& request : routes.requests) {
    futures.push_back(request.holder->Read(request.nodes, column));
  }
  return Collect(std::move(futures));
}

// Reads each distinct node of those at `positions` once, and returns how many there are.
int64_t DistGraph::ReadDistinct(std::span<const NodeId> nodes, std::span<const int64_t> positions,
                                FeatureRows& out) const {
  if (positions.empty()) return 0;
  const Column& column = FeaturesOf(nodes[0]);
  NodeIndex index(std::min(std::ssize(positions), info_.nodes()));
  Array<Row> row_of(std::ssize(positions));
  for (int64_t i = 0; i < row_of.size(); ++i) row_of[i] = index.Insert(nodes[positions[i]]);
  const Array<NodeId> distinct = index.TakeNodes();
  const Routes routes = Route(distinct, RowsPerRequest(column));
  Array<const float*> copies(distinct.size());
  for (size_t r = 0; Rows& rows : Fetch(routes, column)) {
    out.remote_bytes += rows.remote_bytes;
    out.received.push_back(AsFloats(std::move(rows), column));
    const float* row = out.received.back().As<float>().data();
    for (const int64_t at : routes.requests[r++].positions) {
      copies[at] = row;
      row += column.width;
    }
  }
  for (int64_t i = 0; i < row_of.size(); ++i)
    out.addresses[positions[i]] = copies[Index(row_of[i])];
  return distinct.size();
}

std::span<const std::byte> DistGraph::MappedFeatures(Range ids) const {
  const NodeRun& run = runs_[by_type_.Owner(NodeId{ids.begin})];
  const int64_t row_bytes = FeaturesOf(NodeId{ids.begin}).row_bytes();
  return {run.mapped + (ids.begin - run.ids.begin) * row_bytes,
          static_cast<size_t>(ids.size() * row_bytes)};
}

FeatureRows DistGraph::LocateFeaturesHere(std::span<const NodeId> nodes) const {
  if (nodes.empty()) return {};
  const Column& column = FeaturesOf(nodes[0]);
  const int64_t row_bytes = IsCopied(column) ? 0 : column.row_bytes();
  FeatureRows out{.addresses = Array<const float*>(std::ssize(nodes))};
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    const NodeRun& run = runs_[by_type_.Owner(nodes[i])];
    const std::byte* rows = run.mapped;
    const int64_t slot = Index(nodes[i]) - run.ids.begin;
    out.addresses[i] =
        rows == nullptr ? nullptr : reinterpret_cast<const float*>(rows + slot * row_bytes);
    out.remote_rows += rows == nullptr ? 1 : 0;
  }
  if (IsCopied(column)) ReadDistinct(nodes, PositionsOf(out.addresses, true), out);
  if (out.remote_rows > 0) out.cached_rows = cache_.Locate(nodes, out.addresses.span());
  return out;
}

FeatureRows DistGraph::LocateFeatures(std::span<const NodeId> nodes) const {
  FeatureRows out = LocateFeaturesHere(nodes);
  FetchMissing(nodes, out);
  return out;
}

void DistGraph::FetchMissing(std::span<const NodeId> nodes, FeatureRows& rows) const {
  if (rows.remote_rows == rows.cached_rows) return;
  rows.fetched_rows += ReadDistinct(nodes, PositionsOf(rows.addresses, false), rows);
}

void DistGraph::CopyFeatures(std::span<const NodeId> nodes, float* to) const {
  while (!nodes.empty()) {
    const int type = TypeOf(nodes[0]);
    const int64_t width = FeatureWidth(nodes[0]);
    const auto most = std::min<size_t>(nodes.size(), CeilDiv(kPreferredReplyBytes / 8, width));
    size_t count = 1;
    while (count < most && TypeOf(nodes[count]) == type) ++count;
    const FeatureRows rows = LocateFeatures(nodes.first(count));
    for (const float* row : rows.addresses) to = std::copy_n(row, width, to);
    nodes = nodes.subspan(count);
  }
}

std::vector<Array<const float*>> DistGraph::FetchSums(const std::vector<SumQuery>& queries,
                                                      NodeId like, Precision wire,
                                                      FeatureRows& out) const {
  const Column& column = FeaturesOf(like);
  std::vector<std::vector<std::future<Rows>>> futures(queries.size());
  for (size_t holder = 0; holder < queries.size(); ++holder) {
    for (int64_t first = 0; first < queries[holder].count();) {
      const Sums piece = queries[holder].Piece(first, RowsPerRequest(column));
      futures[holder].push_back(holders_[holder]->Sum(piece, column, wire));
      first += piece.count();
    }
  }
  std::vector<Array<const float*>> addresses;
  for (size_t holder = 0; holder < queries.size(); ++holder) {
    const float** next = addresses.emplace_back(queries[holder].count()).data();
    for (Rows& rows : Collect(std::move(futures[holder]))) {
      const std::span<const float> values = rows.As<float>();
      for (size_t at = 0; at < values.size(); at += column.width) *next++ = &values[at];
      out.remote_bytes += rows.remote_bytes;
      out.received.push_back(std::move(rows));
    }
  }
  return addresses;
}

Rows DistGraph::Read(std::span<const NodeId> nodes, std::string_view name) const {
  const Column& column = info_.GetColumn(name);
  const Routes routes = Route(nodes, RowsPerRequest(column));
  const std::vector<Rows> answers = Fetch(routes, column);
  Rows out;
  std::vector<std::span<const std::byte>> rows(nodes.size());
  int64_t bytes = 0;
  for (size_t r = 0; r < answers.size(); ++r) {
    const auto start = [&](int64_t i) {
      return column.ragged ? answers[r].offsets[i] : i * column.row_bytes();
    };
    for (int64_t i = 0; const int64_t at : routes.requests[r].positions) {
      rows[at] = answers[r].data.span().subspan(start(i), start(i + 1) - start(i));
      ++i;
    }
    bytes += answers[r].data.size();
    out.remote_bytes += answers[r].remote_bytes;
  }
  out.data = Array<std::byte>(bytes);
  if (column.ragged) out.offsets = Array<int64_t>(std::ssize(nodes) + 1, 0);
  std::byte* next = out.data.data();
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    next = std::ranges::copy(rows[i], next).out;
    if (column.ragged) out.offsets[i + 1] = next - out.data.data();
  }
  return out;
}

std::vector<std::string> DistGraph::UserIds(std::span<const NodeId> nodes,
                                            std::string_view column) const {
  const Rows rows = Read(nodes, column);
  std::vector<std::string> ids;
  ids.reserve(nodes.size());
  for (int64_t i = 0; i < std::ssize(nodes); ++i) {
    if (rows.offsets.empty()) {
      ids.push_back(std::to_string(rows.As<int64_t>()[i]));
    } else {
      ids.emplace_back(rows.As<char>().data() + rows.offsets[i],
                       rows.offsets[i + 1] - rows.offsets[i]);
    }
  }
  return ids;
}

Items DistGraph::List(const std::vector<ItemRange>& ranges) const {
  std::vector<std::future<Items>> futures;
  int64_t count = 0;
  for (const ItemRange& whole : ranges) {
    for (int64_t begin = whole.range.begin; begin < whole.range.end; begin += kMaxRequestNodes) {
      ItemRange piece = whole;
      piece.range = {.begin = begin, .end = std::min(whole.range.end, begin + kMaxRequestNodes)};
      futures.push_back(holders_[holder_of_part_[whole.part]]->List(piece));
    }
    count += whole.range.size();
  }
  Items out{.nodes = Array<NodeId>(count), .indices = Array<int64_t>(count)};
  int64_t at = 0;
  for (const Items& answer : Collect(std::move(futures))) {
    std::ranges::copy(answer.nodes, out.nodes.begin() + at);
    std::ranges::copy(answer.indices, out.indices.begin() + at);
    at += answer.nodes.size();
  }
  return out;
}

}  // namespace mqgnn
