#include "partition/edge_sorter.h"

#include <algorithm>
#include <atomic>
#include <cfloat>
#include <mutex>
#include <numeric>

#include "common/base/error.h"
#include "common/base/parallel.h"
#include "common/base/progress.h"
#include "partition/background_writer.h"

namespace mqgnn {
namespace {

// Buckets are made of groups of 2^kGroupBits targets, so that their table stays in the cache.
constexpr int kGroupBits = 4;
constexpr int64_t kPreferredEntries = int64_t{1} << 21;
constexpr int64_t kMostBucketNodes = int64_t{1} << 18;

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

template <class Entry>
class Sorter {
 public:
  Sorter(std::span<const EdgeSet> sets, const SortOptions& options, const Workspace& workspace)
      : sets_(sets), options_(options), workspace_(workspace), spill_(workspace.folder) {
    Adjacency& out = result_.adjacency;
    out.offsets.reserve(options.nodes + 1);
    out.neighbors = std::make_unique<Spool>(workspace.folder);
    if (IsTyped(sets)) out.types = std::make_unique<Spool>(workspace.folder);
    if (IsWeighted(sets)) out.weights = std::make_unique<Spool>(workspace.folder);
  }

  SortedEdges Run() {
    PlanBuckets();
    Distribute();
    Progress activity(options_.activity + ", step 3 of 3", options_.nodes);
    for (const Bucket& bucket : buckets_) {
      Load(bucket);
      spill_.Discard({bucket.start * kRecordBytes, bucket.next * kRecordBytes});
      Merge(bucket);
      activity.Reach(bucket.nodes.end);
    }
    return std::move(result_);
  }

 private:
  // A node has two lists: its edges as given, and the reverses of those that start at it.
  struct Record {
    uint32_t list;  // In its bucket.
    Entry entry;
  };

  static constexpr int64_t kRecordBytes = sizeof(Record);

  struct Bucket {
    Range nodes;
    int64_t entries = 0;
    int64_t start = 0;  // Of its records in the spill.
    int64_t next = 0;
    std::vector<Record> buffer;
  };

  // Returns the number of loops.
  template <class Take>
  int64_t ForEachEntry(int step, Take take) const {
    int64_t total = 0;
    for (const EdgeSet& set : sets_) total += set.count;
    Progress activity(Format("{}, step {} of 3", options_.activity, step), total);
    int64_t loops = 0;
    for (const EdgeSet& set : sets_) {
      const int reverse = set.reverse_type.value_or(-1);
      set.scan([&](std::span<const Edge> edges, std::span<const float> weights) {
        for (size_t i = 0; i < edges.size(); ++i) {
          const auto [source, target] = edges[i];
          const float weight = weights.empty() ? 1 : weights[i];
          const bool loop = source == target;
          loops += loop ? 1 : 0;
          if (loop && options_.loops == Loops::kDrop) continue;
          take(target, set.implied ? 1 : 0, Entry::Of(source, set.type, weight));
          if (reverse >= 0 && !loop) take(source, 1, Entry::Of(target, reverse, weight));
        }
        activity.Advance(std::ssize(edges));
      });
    }
    return loops;
  }

  void PlanBuckets() {
    const int64_t held = std::max(options_.nodes, options_.nodes_held);
    std::vector<int64_t> counts(CeilDiv(options_.nodes, 1 << kGroupBits) + 1);
    result_.loops =
        ForEachEntry(1, [&](Vertex target, int, Entry) { ++counts[target >> kGroupBits]; });
    const int64_t entry_bytes = 2 * sizeof(Entry);  // A list is merged through a copy.
    const int64_t spare = workspace_.Spare(held, std::ranges::max(counts) * entry_bytes,
                                           " to sort the edges of its largest hubs");
    const int64_t total = std::reduce(counts.begin(), counts.end());
    // Small buckets are sorted in the cache, but each needs a buffer of a useful size.
    const int64_t most = std::min(spare / 2 / entry_bytes,
                                  std::max(kPreferredEntries, total / (spare / (128 << 10))));
    for (int64_t group = 0, start = 0; group << kGroupBits < options_.nodes; ++group) {
      const int64_t first = group << kGroupBits;
      if (buckets_.empty() || buckets_.back().entries + counts[group] > most ||
          buckets_.back().nodes.size() >= kMostBucketNodes) {
        buckets_.push_back({.nodes = {first, first}, .start = start, .next = start});
      }
      buckets_.back().nodes.end = std::min(options_.nodes, first + (1 << kGroupBits));
      buckets_.back().entries += counts[group];
      bucket_of_.push_back(static_cast<uint32_t>(buckets_.size() - 1));
      start += counts[group];
    }
    const int64_t each = spare / 2 / std::max<int64_t>(std::ssize(buckets_), 1);
    buffered_ = std::clamp<int64_t>(each, 256, 128 << 10) / sizeof(Record);
  }

  static void Flush(Bucket& bucket, BackgroundWriter& writer) {
    writer.WriteAt(bucket.next * kRecordBytes, std::as_bytes(std::span(bucket.buffer)));
    bucket.next += std::ssize(bucket.buffer);
    bucket.buffer.clear();
  }

  void Distribute() {
    BackgroundWriter writer(spill_);
    for (Bucket& bucket : buckets_) bucket.buffer.reserve(buffered_);
    ForEachEntry(2, [&](Vertex target, int reversed, Entry entry) {
      Bucket& bucket = buckets_[bucket_of_[target >> kGroupBits]];
      bucket.buffer.push_back(
          {static_cast<uint32_t>(2 * (target - bucket.nodes.begin) + reversed), entry});
      if (bucket.buffer.size() == buffered_) Flush(bucket, writer);
    });
    for (Bucket& bucket : buckets_) {
      Flush(bucket, writer);
      bucket.buffer.shrink_to_fit();
      if (bucket.next != bucket.start + bucket.entries) {
        throw InputError("the edges changed while they were being read");
      }
    }
    writer.Finish();
  }

  template <class Take>
  void ForEachRecord(const Bucket& bucket, Take take) {
    std::vector<Record> records;
    for (int64_t first = bucket.start; first < bucket.next; first += std::ssize(records)) {
      records.resize(std::min<int64_t>(bucket.next - first, 1 << 14));
      spill_.Read<Record>(first, records);
      for (const Record& record : records) take(record);
    }
  }

  // Afterwards list l is entries_[starts_[l], starts_[l + 1]).
  void Load(const Bucket& bucket) {
    starts_.assign(2 * bucket.nodes.size() + 2, 0);
    ForEachRecord(bucket, [&](const Record& record) { ++starts_[record.list + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    if (std::ssize(entries_) < bucket.entries) {
      entries_ = {};
      entries_.shrink_to_fit();
      entries_.resize(bucket.entries);
    }
    ForEachRecord(
        bucket, [&](const Record& record) { entries_[starts_[record.list + 1]++] = record.entry; });
  }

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

  // Moves those of `added` that `given` lacks to its front, and returns their end.
  static Entry* WithoutGiven(std::span<const Entry> given, std::span<Entry> added) {
    Entry* end = added.data() + added.size();
    if constexpr (std::is_same_v<Entry, PlainEntry>) return end;
    return std::remove_if(added.data(), end, [&](const Entry& entry) {
      return std::ranges::binary_search(given, entry.key(), {}, &Entry::key);
    });
  }

  void Dispute(Edge edge) {
    const std::scoped_lock lock(disputing_);
    std::optional<Edge>& first = result_.disputed;
    if (options_.repeats == Repeats::kOwn && (!first || edge.target < first->target)) first = edge;
  }

  void Merge(const Bucket& bucket) {
    std::vector<int64_t> degrees(bucket.nodes.size());
    std::atomic<int64_t> repeats = 0;
    ParallelFor(bucket.nodes.size(), 512, [&](Range nodes) {
      std::vector<Entry> merged;
      int64_t found = 0;
      for (int64_t node = nodes.begin; node < nodes.end; ++node) {
        Entry* given = entries_.data() + starts_[2 * node];
        Entry* reversed = entries_.data() + starts_[2 * node + 1];
        Entry* end = entries_.data() + starts_[2 * node + 2];
        if (!std::is_sorted(given, reversed)) std::sort(given, reversed);
        if (!std::is_sorted(reversed, end)) std::sort(reversed, end);
        for (Entry* it = given; reversed - it > 1; ++it) {
          if (it[0].key() != it[1].key()) continue;
          ++found;
          if (it[0] < it[1]) Dispute({it->source, static_cast<Vertex>(bucket.nodes.begin + node)});
        }
        if (options_.repeats == Repeats::kOwn)
          end = WithoutGiven({given, reversed}, {reversed, end});
        merged.resize(end - given);
        std::merge(given, reversed, reversed, end, merged.begin());
        degrees[node] = Collapse(merged, given);
      }
      repeats += found;
    });
    result_.repeats += repeats;
    for (int64_t node = 0; node < bucket.nodes.size(); ++node) {
      Write(std::span(entries_).subspan(starts_[2 * node], degrees[node]));
    }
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

  std::span<const EdgeSet> sets_;
  const SortOptions& options_;
  const Workspace& workspace_;
  Spool spill_;
  std::vector<Bucket> buckets_;
  std::vector<uint32_t> bucket_of_;  // By group.
  size_t buffered_ = 0;              // Records per bucket.
  std::vector<int64_t> starts_;
  std::vector<Entry> entries_;
  ListBlock list_;
  std::mutex disputing_;
  SortedEdges result_;
};

}  // namespace

SortedEdges SortEdges(std::span<const EdgeSet> sets, const SortOptions& options,
                      const Workspace& workspace) {
  if (IsTyped(sets) || IsWeighted(sets)) return Sorter<RichEntry>(sets, options, workspace).Run();
  return Sorter<PlainEntry>(sets, options, workspace).Run();
}

int64_t SpillBytes(std::span<const EdgeSet> sets) {
  const int64_t entry = IsTyped(sets) || IsWeighted(sets) ? sizeof(RichEntry) : sizeof(PlainEntry);
  int64_t bytes = 0;
  for (const EdgeSet& set : sets) bytes += set.count * (set.reverse_type ? 2 : 1) * (4 + 2 * entry);
  return bytes;
}

}  // namespace mqgnn
