#pragma once

#include <span>
#include <vector>

#include "partition/edge_row.h"
#include "partition/input_graph.h"

namespace mqgnn {

// An edge in a list that may hold parallel ones.
struct ParallelEntry {
  Vertex source;
  uint32_t type;
  float weight;
  uint32_t place;  // Of its row, among those that are sorted together. Rows lie as they came.

  static ParallelEntry Of(Vertex source, int type, float weight) {
    return {source, static_cast<uint32_t>(type), weight};
  }
};

// Puts such lists in the order of docs/formats.md, by way of a Key for each edge.
class EdgeOrder {
 public:
  struct Key {
    ParallelEntry entry;
    double time;
    int64_t row;
    bool reversed;
    bool added;  // Whether the input does not list it in this direction.
  };

  struct Result {
    int64_t kept = 0;     // At the front of the list.
    int64_t repeats = 0;  // Edges of the input that were merged.
  };

  EdgeOrder(std::span<const EdgeSet> sets, const EdgeRow& row);

  bool timed() const { return time_.bytes > 0; }

  // The first `given` of the list are the input's own. With times, it also fills `by_source`.
  // `keys` is scratch space. Safe to call from many threads.
  Result Sort(std::span<ParallelEntry> list, int64_t given, const std::byte* rows,
              uint32_t* by_source, std::vector<Key>& keys) const;

 private:
  struct Rule {
    bool merges = false;
    bool yields = false;
  };

  int64_t Thin(std::vector<Key>& keys) const;

  std::vector<Rule> rules_;  // By type.
  int64_t row_bytes_;
  EdgeRow::Field time_;
  EdgeRow::Field row_;
  EdgeRow::Field reversed_;
};

}  // namespace mqgnn
