#include "partition/edge_sorter.h"

#include <algorithm>
#include <atomic>
#include <cfloat>
#include <mutex>

#include "common/base/parallel.h"
#include "partition/edge_spill.h"

namespace mqgnn {
namespace {

struct PlainEntry {
  Vertex source;

  static PlainEntry Of(Vertex source, int /*type*/, float /*weight*/) { return {source}; }
  uint64_t key() const { return source; }
  bool operator<(PlainEntry other) const { return source < other.source; }
};

struct RichEntry {
  Vertex source;
  uint32_t type;
  float weight;

  static RichEntry Of(Vertex source, int type, float weight) {
    return {source, static_cast<uint32_t>(type), weight};
  }
  uint64_t key() const { return uint64_t{type} << 32 | source; }
  bool operator<(const RichEntry& other) const {
    return std::pair(key(), weight) < std::pair(other.key(), other.weight);
  }
};

bool IsTyped(std::span<const EdgeSet> sets) {
  return std::ranges::any_of(
      sets, [](const EdgeSet& set) { return set.type > 0 || set.reverse_type > 0; });
}

bool IsWeighted(std::span<const EdgeSet> sets) {
  return std::ranges::any_of(sets, &EdgeSet::weighted);
}

bool IsParallel(std::span<const EdgeSet> sets, std::span<const Column> columns) {
  return !columns.empty() || std::ranges::any_of(sets, &EdgeSet::parallel);
}

template <class Entry>
class Sorter {
 public:
  Sorter(std::span<const EdgeSet> sets, const SortOptions& options, const Workspace& workspace)
      : options_(options),
        row_(options.columns),
        order_(sets, row_),
        spill_(sets, options, workspace) {
    Adjacency& out = result_.adjacency;
    out.offsets.reserve(options.nodes + 1);
    out.neighbors = std::make_unique<Spool>(workspace.folder);
    if (IsTyped(sets)) out.types = std::make_unique<Spool>(workspace.folder);
    if (IsWeighted(sets)) out.weights = std::make_unique<Spool>(workspace.folder);
    while (out.columns.size() < options.columns.size())
      out.columns.push_back(std::make_unique<Spool>(workspace.folder));
    out.parallel = kParallel;
  }

  SortedEdges Run() {
    result_.loops = spill_.loops();
    spill_.Drain([&](Lists& lists) {
      std::vector<int64_t> degrees(lists.nodes.size());
      if constexpr (kParallel) {
        Order(lists, degrees);
        WriteColumns(lists, degrees);
      } else {
        Merge(lists, degrees);
      }
      for (int64_t node = 0; node < lists.nodes.size(); ++node)
        Write(std::span(lists.given(node), degrees[node]));
    });
    return std::move(result_);
  }

 private:
  using Lists = EdgeSpill<Entry>::Lists;
  static constexpr bool kParallel = std::is_same_v<Entry, ParallelEntry>;

  // Writes each run of equal edges in `sorted` as one, and returns how many there are.
  int64_t Collapse(std::span<const Entry> sorted, Entry* out) const {
    int64_t kept = 0;
    for (size_t begin = 0, end = 1; begin < sorted.size(); begin = end++) {
      while (end < sorted.size() && sorted[end].key() == sorted[begin].key()) ++end;
      Entry entry = sorted[end - 1];  // The heaviest.
      if constexpr (std::is_same_v<Entry, RichEntry>) {
        double sum = 0;
        for (size_t i = begin; i < end; ++i) sum += sorted[i].weight;
        if (options_.repeats == Repeats::kSum)
          entry.weight = static_cast<float>(std::clamp<double>(sum, -FLT_MAX, FLT_MAX));
      }
      out[kept++] = entry;
    }
    return kept;
  }

  // Drops those of `added` that yield to one of `given`, and returns the end of the rest. Where
  // weights are merged, only the node's added loop yields.
  Entry* WithoutGiven(int64_t node, std::span<const Entry> given, std::span<Entry> added) const {
    Entry* end = added.data() + added.size();
    if constexpr (std::is_same_v<Entry, PlainEntry>) return end;
    return std::remove_if(added.data(), end, [&](const Entry& entry) {
      return (options_.repeats == Repeats::kOwn || entry.source == node) &&
             std::ranges::binary_search(given, entry.key(), {}, &Entry::key);
    });
  }

  void Dispute(Edge edge) {
    const std::scoped_lock lock(disputing_);
    std::optional<Edge>& first = result_.disputed;
    if (options_.repeats == Repeats::kOwn && (!first || edge.target < first->target)) first = edge;
  }

  void Merge(Lists& lists, std::span<int64_t> degrees) {
    std::atomic<int64_t> repeats = 0;
    ParallelFor(lists.nodes.size(), 512, [&](Range nodes) {
      std::vector<Entry> merged;
      int64_t found = 0;
      for (int64_t node = nodes.begin; node < nodes.end; ++node) {
        Entry* given = lists.given(node);
        Entry* reversed = lists.added(node);
        Entry* end = lists.given(node + 1);
        if (!std::is_sorted(given, reversed)) std::sort(given, reversed);
        if (!std::is_sorted(reversed, end)) std::sort(reversed, end);
        for (Entry* it = given; reversed - it > 1; ++it) {
          if (it[0].key() != it[1].key()) continue;
          ++found;
          if (it[0] < it[1]) Dispute({it->source, static_cast<Vertex>(lists.nodes.begin + node)});
        }
        end = WithoutGiven(lists.nodes.begin + node, {given, reversed}, {reversed, end});
        merged.resize(end - given);
        std::merge(given, reversed, reversed, end, merged.begin());
        degrees[node] = Collapse(merged, given);
      }
      repeats += found;
    });
    result_.repeats += repeats;
  }

  void Order(Lists& lists, std::span<int64_t> degrees) {
    by_source_ = std::vector<uint32_t>();
    by_source_.resize(lists.starts.back());
    std::atomic<int64_t> repeats = 0;
    ParallelFor(lists.nodes.size(), 64, [&](Range nodes) {
      std::vector<EdgeOrder::Key> keys;
      for (int64_t node = nodes.begin; node < nodes.end; ++node) {
        const EdgeOrder::Result sorted = order_.Sort(
            {lists.given(node), lists.given(node + 1)}, lists.added(node) - lists.given(node),
            lists.rows.data(), by_source_.data() + lists.starts[2 * node], keys);
        degrees[node] = sorted.kept;
        if (sorted.repeats > 0) repeats += sorted.repeats;
      }
    });
    result_.repeats += repeats;
  }

  void WriteColumns(Lists& lists, std::span<const int64_t> degrees) {
    ParallelFor(std::ssize(options_.columns), 1, [&](Range one) {
      Spool& out = *result_.adjacency.columns[one.begin];
      const EdgeRow::Field field = row_[options_.columns[one.begin].name];
      std::vector<std::byte> values(std::max<int64_t>(kBlockBytes / 8, field.bytes));
      int64_t used = 0;
      for (int64_t node = 0; node < lists.nodes.size(); ++node) {
        if (field.bytes == 0) {
          out.Append(std::span(by_source_).subspan(lists.starts[2 * node], degrees[node]));
          continue;
        }
        for (const Entry& entry : std::span(lists.given(node), degrees[node])) {
          if (used + field.bytes > std::ssize(values))
            out.Append(std::span(values).first(std::exchange(used, 0)));
          std::memcpy(&values[used], &lists.rows[entry.place * row_.bytes() + field.offset],
                      field.bytes);
          used += field.bytes;
        }
      }
      out.Append(std::span(values).first(used));
    });
  }

  void Write(std::span<const Entry> list) {
    Adjacency& out = result_.adjacency;
    out.offsets.push_back(out.edges() + std::ssize(list));
    if constexpr (std::is_same_v<Entry, PlainEntry>) {
      out.neighbors->Append(list);
    } else {
      const auto write = [&]<class T>(Spool& spool, std::vector<T>& values, auto field) {
        values.clear();
        for (const Entry& entry : list) values.push_back(static_cast<T>(entry.*field));
        spool.Append(values);
      };
      write(*out.neighbors, list_.neighbors, &Entry::source);
      if (out.types) write(*out.types, list_.types, &Entry::type);
      if (out.weights) write(*out.weights, list_.weights, &Entry::weight);
    }
  }

  const SortOptions& options_;
  EdgeRow row_;
  EdgeOrder order_;
  EdgeSpill<Entry> spill_;
  std::vector<uint32_t> by_source_;  // Beside a bucket's entries.
  ListBlock list_;
  std::mutex disputing_;
  SortedEdges result_;
};

}  // namespace

SortedEdges SortEdges(std::span<const EdgeSet> sets, const SortOptions& options,
                      const Workspace& workspace) {
  if (IsParallel(sets, options.columns))
    return Sorter<ParallelEntry>(sets, options, workspace).Run();
  if (IsTyped(sets) || IsWeighted(sets)) return Sorter<RichEntry>(sets, options, workspace).Run();
  return Sorter<PlainEntry>(sets, options, workspace).Run();
}

int64_t SpillBytes(std::span<const EdgeSet> sets, std::span<const Column> columns) {
  const int64_t entry = IsParallel(sets, columns) ? sizeof(ParallelEntry) + EdgeRow(columns).bytes()
                        : IsTyped(sets) || IsWeighted(sets) ? sizeof(RichEntry)
                                                            : sizeof(PlainEntry);
  int64_t bytes = 0;
  for (const EdgeSet& set : sets) bytes += set.count * (set.reverse_type ? 2 : 1) * (4 + 2 * entry);
  return bytes;
}

}  // namespace mqgnn
