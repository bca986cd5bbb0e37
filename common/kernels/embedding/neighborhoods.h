#pragma once

#include <cmath>

#include "common/graph/draw.h"
#include "common/kernels/aggregation.h"
#include "common/kernels/embedding/keys.h"

// The kernels that draw a tower's neighbours, and look up slots.
namespace mqgnn {

// Counts 1 for each node that a relation leads to.
struct CountTargets {
  const Key* nodes;
  Range ordinals;
  int64_t* counts;

  MQGNN_KERNEL void operator()(int64_t i) const {
    const int64_t ordinal = Index(OrdinalIn(nodes[i]));
    counts[i] = ordinal >= ordinals.begin && ordinal < ordinals.end ? 1 : 0;
  }
};

// From the prefix sums of those counts: a pair for each.
struct ListTargets {
  const int64_t* starts;
  int32_t type;
  Row* owners;
  int32_t* types;

  MQGNN_KERNEL void operator()(int64_t i) const {
    if (starts[i + 1] == starts[i]) return;
    owners[starts[i]] = static_cast<Row>(i);
    types[starts[i]] = type;
  }
};

// Takes the column of the entry at each of `offsets`. Without those it takes every entry's, and
// gives the entry a column of its own.
struct TakeColumns {
  SparseMatrix::Entry* entries;
  const int64_t* offsets;
  Row* columns;

  MQGNN_KERNEL void operator()(int64_t i) const {
    columns[i] = entries[offsets != nullptr ? offsets[i] : i].column;
    if (offsets == nullptr) entries[i].column = static_cast<Row>(i);
  }
};

// One hop. A *list* is one node's edges of one type. Each row of the hop's matrix is a node with a
// list for each of `type_count` types; or it is a pair, which has one.
struct NeighborDraw {
  const Key* nodes;
  int64_t type_count;
  const Row* owners;  // This and the next are by pair, or null.
  const int32_t* types;
  int64_t fanout;  // Negative for all.
  RandomKey key;
  const EdgeAnswer* lists;  // To the queries of AskForLists.
  int64_t* starts;          // Of each list's draws, and one more.

  MQGNN_KERNEL int64_t NodeOf(int64_t row) const {
    return owners != nullptr ? Index(owners[row]) : row;
  }
  MQGNN_KERNEL EdgeQuery QueryOf(int64_t list) const {
    return {NodeIn(nodes[NodeOf(list / type_count)]), 0,
            types != nullptr ? types[list] : static_cast<int32_t>(list % type_count)};
  }
};

struct AskForLists : NeighborDraw {
  EdgeQuery* queries;

  MQGNN_KERNEL void operator()(int64_t list) const { queries[list] = QueryOf(list); }
};

struct CountDrawsOfLists : NeighborDraw {
  MQGNN_KERNEL void operator()(int64_t list) const {
    starts[list] = fanout < 0 || lists[list].edges < fanout ? int64_t{lists[list].edges} : fanout;
  }
};

// Draws as the neighbour sampler does. `positions` has room for a number for each query.
struct AskForEdges : NeighborDraw {
  int64_t* positions;
  EdgeQuery* queries;

  MQGNN_KERNEL void operator()(int64_t list) const {
    const int64_t first = starts[list];
    const int64_t count = starts[list + 1] - first;
    EdgeQuery query = QueryOf(list);
    query.kind = EdgeQuery::Kind::kAt;
    const bool all = count == lists[list].edges;
    if (!all)
      DrawSmallSubset(lists[list].edges, key.With(Index(lists[list].ordinal)).With(query.type),
                      positions + first, count);
    for (int64_t i = 0; i < count; ++i) {
      query.value = all ? i : positions[first + i];
      queries[first + i] = query;
    }
  }
};

struct KeysOfAnswers {
  const EdgeAnswer* answers;
  Key* nodes;

  MQGNN_KERNEL void operator()(int64_t i) const {
    nodes[i] = KeyOfNode(answers[i].node, answers[i].ordinal);
  }
};

// Writes the hop's matrix, a row at a time, as AggregationLayout would. A `hidden` edge gets the
// weight 0, and the other drawn ones stand for it.
struct WeighNeighbors : NeighborDraw {
  AggregationRule rule;  // kSymmetric is LightGCN's, which has no entry for the node itself.
  const EdgeAnswer* sources;
  const Key* source_keys;
  const Row* source_rows;
  KeyTable hidden;
  int64_t* offsets;
  SparseMatrix::Entry* entries;

  static constexpr int64_t OwnEntries(AggregationRule rule) {
    return rule == AggregationRule::kSymmetric ? 0 : 1;
  }

  MQGNN_KERNEL void operator()(int64_t row) const {
    const int64_t own = OwnEntries(rule);
    const int64_t node = NodeOf(row);
    SparseMatrix::Entry* by_edge = entries + own * (row + 1);
    const int64_t first = starts[row * type_count];
    if (own > 0)
      by_edge[first - 1] = {static_cast<Row>(node), rule == AggregationRule::kMean ? 0.0F : 1.0F};
    if (TermsOf(rule) == 2) offsets[2 * row + 1] = first + row + 1;
    offsets[TermsOf(rule) * (row + 1)] = starts[(row + 1) * type_count] + own * (row + 1);
    for (int64_t list = row * type_count; list < (row + 1) * type_count; ++list) {
      float seen = 0;
      for (int64_t edge = starts[list]; edge < starts[list + 1]; ++edge) {
        const bool shown = hidden.Find(KeyOfPair(nodes[node], source_keys[edge])) == kNoRow;
        by_edge[edge] = {source_rows[edge], shown ? 1.0F : 0.0F};
        seen += by_edge[edge].weight;
      }
      const bool mean = rule == AggregationRule::kSelfAndMean || rule == AggregationRule::kMean;
      const float share =
          (mean ? 1 : static_cast<float>(lists[list].edges)) / (seen > 0 ? seen : 1);
      for (int64_t edge = starts[list]; edge < starts[list + 1]; ++edge) {
        const float degrees =
            static_cast<float>(lists[list].degree) *
            static_cast<float>(sources[edge].degree > 0 ? sources[edge].degree : 1);
        by_edge[edge].weight *=
            rule == AggregationRule::kSymmetric ? share / sqrtf(degrees) : share;
      }
    }
  }
};

// Each node's slots, as a list of words: how many values it has in all, how many slots, and then
// for each slot a count and that many values. The first `near_words` are also on the device.
struct SlotLists {
  const int64_t* starts = nullptr;  // By ordinal.
  const uint32_t* words = nullptr;
  const uint32_t* near = nullptr;
  int64_t near_words = 0;
  int64_t most_slots = 0;  // Of one node.
  Key first_key = 0;       // That of value 0.

  MQGNN_KERNEL const uint32_t* Of(Key ordinal) const {
    return (starts[ordinal] < near_words ? near : words) + starts[ordinal];
  }
};

struct CountInputKeys {
  SlotLists slots;
  const Key* ordinals;
  int64_t* counts;

  MQGNN_KERNEL void operator()(int64_t i) const { counts[i] = 1 + int64_t{*slots.Of(ordinals[i])}; }
};

// Gives each node 1 + most_slots rows of a matrix: one for its own key, and one for each slot's.
struct ListInputKeys {
  SlotLists slots;
  const Key* ordinals;
  const int64_t* starts;
  Key* keys;
  int64_t* offsets;

  MQGNN_KERNEL void operator()(int64_t i) const {
    const uint32_t* word = slots.Of(ordinals[i]) + 1;
    const int64_t own_slots = *word++;
    int64_t* ends = offsets + i * (1 + slots.most_slots) + 1;
    int64_t at = starts[i];
    if (i == 0) offsets[0] = 0;
    keys[at++] = ordinals[i];
    *ends++ = at;
    for (int64_t slot = 0; slot < slots.most_slots; ++slot) {
      for (uint32_t left = slot < own_slots ? *word++ : 0; left > 0; --left)
        keys[at++] = slots.first_key + *word++;
      *ends++ = at;
    }
  }
};

}  // namespace mqgnn
