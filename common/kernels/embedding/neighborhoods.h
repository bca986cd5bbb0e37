#pragma once

#include <cmath>

#include "common/kernels/embedding/keys.h"

// The kernels that draw a tower's neighbours, and look up slots.
namespace mqgnn {

// How a tower weighs a node's own row and its drawn neighbours. The last three are as in
// AggregationRule.
enum class TowerRule : uint8_t { kByDegrees, kSelfAndMean, kSelfPlusSum, kMean };

// One hop over some types of edge. A *list* is one node's edges of one type.
struct NeighborDraw {
  const Key* nodes;
  const int32_t* types;
  int64_t type_count;
  int64_t fanout;  // Negative for all.
  RandomKey key;
  const EdgeAnswer* lists;  // To the queries of AskForLists.
  int64_t* starts;          // Of each list's draws, and one more.

  MQGNN_KERNEL EdgeQuery QueryOf(int64_t list) const {
    return {NodeIn(nodes[list / type_count]), 0, types[list % type_count]};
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

// Takes evenly spaced edges from a random start. So each has the same chance, none comes twice, and
// a hub costs no more than any other node.
struct AskForEdges : NeighborDraw {
  EdgeQuery* queries;

  MQGNN_KERNEL void operator()(int64_t list) const {
    const auto count = static_cast<uint64_t>(starts[list + 1] - starts[list]);
    if (count == 0) return;
    EdgeQuery query = QueryOf(list);
    query.kind = EdgeQuery::Kind::kAt;
    const uint64_t edges = lists[list].edges;
    const uint64_t shift = key.With(Index(lists[list].ordinal)).Below(edges, query.type + 1);
    for (uint64_t i = 0; i < count; ++i) {
      query.value = (i * edges + shift) / count;
      queries[starts[list] + i] = query;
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

// Writes the hop's matrix, a node at a time. A `hidden` edge gets the weight 0, and the other drawn
// ones stand for it.
struct WeighNeighbors : NeighborDraw {
  TowerRule rule;
  const EdgeAnswer* sources;
  const Key* source_keys;
  const Row* source_rows;
  KeyTable hidden;
  int64_t* offsets;
  SparseMatrix::Entry* entries;

  static constexpr int64_t OwnEntries(TowerRule rule) {
    return rule == TowerRule::kSelfAndMean || rule == TowerRule::kSelfPlusSum ? 1 : 0;
  }
  static constexpr int64_t Terms(TowerRule rule) { return rule == TowerRule::kSelfAndMean ? 2 : 1; }

  MQGNN_KERNEL void operator()(int64_t node) const {
    const int64_t own = OwnEntries(rule);
    SparseMatrix::Entry* by_edge = entries + own * (node + 1);
    const int64_t first = starts[node * type_count];
    if (own > 0) by_edge[first - 1] = {static_cast<Row>(node), 1};
    if (node == 0) offsets[0] = 0;
    if (Terms(rule) == 2) offsets[2 * node + 1] = first + node + 1;
    offsets[Terms(rule) * (node + 1)] = starts[(node + 1) * type_count] + own * (node + 1);
    for (int64_t list = node * type_count; list < (node + 1) * type_count; ++list) {
      float seen = 0;
      for (int64_t edge = starts[list]; edge < starts[list + 1]; ++edge) {
        const bool shown = hidden.Find(KeyOfPair(nodes[node], source_keys[edge])) == kNoRow;
        by_edge[edge] = {source_rows[edge], shown ? 1.0F : 0.0F};
        seen += by_edge[edge].weight;
      }
      const bool mean = rule == TowerRule::kSelfAndMean || rule == TowerRule::kMean;
      const float share =
          (mean ? 1 : static_cast<float>(lists[list].edges)) / (seen > 0 ? seen : 1);
      for (int64_t edge = starts[list]; edge < starts[list + 1]; ++edge) {
        const float degrees =
            static_cast<float>(lists[list].degree) *
            static_cast<float>(sources[edge].degree > 0 ? sources[edge].degree : 1);
        by_edge[edge].weight *= rule == TowerRule::kByDegrees ? share / sqrtf(degrees) : share;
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
