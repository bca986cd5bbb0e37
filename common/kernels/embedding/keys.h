#pragma once

#include <cstdint>

#include "common/base/random.h"
#include "common/graph/edge_query.h"
#include "common/kernels/sparse_matrix.h"

// The kernels of this folder are structs that work on one item at a time, and are written once for
// the CPU and for CUDA. An Executor runs them.
#ifdef __CUDACC__
#define MQGNN_KERNEL __device__
#else
#define MQGNN_KERNEL
#endif

namespace mqgnn {

// What a KeyTable numbers: a row of the embedding table, a node, or a pair of nodes.
using Key = uint64_t;
inline constexpr Key kNoKey = ~Key{0};
inline constexpr Row kNoRow{-1};

// A node's key holds both of its numbers, which have 32 bits.
constexpr Key KeyOfNode(NodeId node, Ordinal ordinal) {
  return static_cast<Key>(ordinal) << 32 | static_cast<Key>(node);
}
constexpr NodeId NodeIn(Key node) { return static_cast<NodeId>(node & 0xFFFFFFFF); }
constexpr Ordinal OrdinalIn(Key node) { return static_cast<Ordinal>(node >> 32); }

// The same in either order.
constexpr Key KeyOfPair(Key one, Key other) {
  return one < other ? (one >> 32 << 32 | other >> 32) : (other >> 32 << 32 | one >> 32);
}

// A hash table with open addressing. It starts with all bits set.
struct KeyTable {
  struct Slot {
    unsigned long long key;  // The 64-bit type of CUDA's atomics.
    unsigned row;
  };

  Slot* slots = nullptr;
  int64_t size = 0;
  Key* keys = nullptr;  // By row.

  constexpr int64_t Home(Key key) const {
    return static_cast<int64_t>(__uint128_t{MixBits(key)} * static_cast<uint64_t>(size) >> 64);
  }
  constexpr int64_t After(int64_t at) const { return at + 1 < size ? at + 1 : 0; }

  // The slot that holds the key, or else the empty one that would.
  constexpr Slot& SlotOf(Key key) const {
    int64_t at = Home(key);
    while (slots[at].key != key && slots[at].key != kNoKey) at = After(at);
    return slots[at];
  }
  constexpr Row Find(Key key) const {
    return size == 0 ? kNoRow : static_cast<Row>(SlotOf(key).row);
  }
};

struct FindKeys {
  KeyTable table;
  int64_t count;  // Only so many of its rows count.
  const Key* keys;
  Row* rows;

  MQGNN_KERNEL void operator()(int64_t i) const {
    const Row row = table.Find(keys[i]);
    rows[i] = Index(row) < count ? row : kNoRow;
  }
};

struct OrdinalsOfNodes {
  const Key* nodes;
  Key* ordinals;

  MQGNN_KERNEL void operator()(int64_t i) const { ordinals[i] = Index(OrdinalIn(nodes[i])); }
};

struct KeysOfNumbers {
  const int64_t* numbers;
  int64_t first_key;
  Key* keys;

  MQGNN_KERNEL void operator()(int64_t i) const { keys[i] = first_key + numbers[i]; }
};

// Key k belongs to rank k % ranks, and is row k / ranks there.
struct RowsAtOwner {
  const Key* keys;
  uint64_t ranks;
  Row* rows;

  MQGNN_KERNEL void operator()(int64_t i) const { rows[i] = static_cast<Row>(keys[i] / ranks); }
};

struct NextRanks {
  const Key* keys;
  uint64_t ranks;
  const Row* by_owner;
  Row* next;

  MQGNN_KERNEL void operator()(int64_t i) const { next[i] = by_owner[keys[i] % ranks]; }
};

// Writes a matrix that picks `rows`, for one item more than there are.
struct WriteSelection {
  const Row* rows;
  int64_t count;
  int64_t* offsets;
  SparseMatrix::Entry* entries;

  MQGNN_KERNEL void operator()(int64_t i) const {
    offsets[i] = i;
    if (i == count) return;
    entries[i] =
        rows[i] == kNoRow ? SparseMatrix::Entry{Row{0}, 0} : SparseMatrix::Entry{rows[i], 1};
  }
};

// Lists keys in the order of a matrix's entries.
struct OrderKeys {
  const SparseMatrix::Entry* entries;
  const Key* keys;
  Row* order;
  Key* ordered;

  MQGNN_KERNEL void operator()(int64_t i) const {
    ordered[i] = keys[Index(order[i] = entries[i].column)];
  }
};

}  // namespace mqgnn
