#include "trainer/parallel/exchange/owners.h"

#include <algorithm>

#include "common/comm/lists.h"
#include "trainer/job/shares.h"

namespace mqgnn {

std::vector<Subgraph> ShareParts(const GraphInfo& graph, std::span<const int> homes, int ranks) {
  const PartRanges parts(graph);
  const std::vector<int64_t> shares_of_part(graph.parts.size(), ranks);
  std::vector<Subgraph> subgraphs;
  for (int rank = 0; const std::vector<Slice>& slices : DivideItems(shares_of_part, homes, ranks)) {
    for (const auto& [part, shares] : slices) {
      const Range all = parts.range(part);
      const Range ids{all.begin + EvenShare(all.size(), ranks, shares.begin).begin,
                      all.begin + EvenShare(all.size(), ranks, shares.end - 1).end};
      if (ids.size() > 0) subgraphs.push_back({ids, rank});
    }
    ++rank;
  }
  std::ranges::sort(subgraphs, {}, [](const Subgraph& subgraph) { return subgraph.ids.begin; });
  return subgraphs;
}

Owners::Owners(std::vector<Subgraph> subgraphs, int ranks)
    : subgraphs_(std::move(subgraphs)), rows_(ranks) {
  for (const auto& [ids, rank] : subgraphs_) {
    first_rows_.push_back(std::exchange(rows_[rank], rows_[rank] + ids.size()));
  }
}

std::vector<Range> Owners::IdsOf(int rank) const {
  std::vector<Range> ids;
  for (const Subgraph& subgraph : subgraphs_) {
    if (subgraph.rank == rank) ids.push_back(subgraph.ids);
  }
  return ids;
}

Labelled MoveToOwners(Communicator& comm, const Owners& owners, const Examples& examples) {
  const Examples::Items items = examples.items();
  const Seeds all = examples.Take(EveryItem(items));
  std::vector<std::vector<int64_t>> by_owner(comm.size());
  for (int64_t i = 0; i < all.count; ++i) by_owner[owners.PlaceOf(all.nodes[i]).rank].push_back(i);
  const auto move = [&]<class T>(std::span<const T> values) {
    const int64_t width = all.count > 0 ? std::ssize(values) / all.count : 0;
    Lists<T> lists;
    for (const std::vector<int64_t>& chosen : by_owner) {
      for (const int64_t i : chosen)
        std::copy_n(values.begin() + i * width, width, std::back_inserter(lists.values));
      lists.starts.push_back(std::ssize(lists.values));
    }
    return SwapLists(comm, lists).values;
  };
  Labelled own;
  own.total = items.total;
  own.batch_size = items.per_step;
  own.indices = move(items.indices);
  own.nodes = move(all.nodes.span());
  own.labels = move(all.labels.span());
  own.targets = move(all.targets.span());
  return own;
}

}  // namespace mqgnn
