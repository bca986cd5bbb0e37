#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "partition/large_table.h"

namespace mqgnn {

// Numbers a part's own nodes and then its halo, each in ordinal order, in three bits per node of
// the graph: so the tables of many parts fit in memory at once.
class SlotTable {
 public:
  static int64_t Bytes(int64_t nodes) { return CeilDiv(nodes, 64) * int64_t{sizeof(Word)}; }

  explicit SlotTable(int64_t nodes) : words_(LargeTable<Word>(CeilDiv(nodes, 64))) {}

  const void* AddressOf(int64_t node) const { return &words_[node / 64]; }

  void AddOwn(int64_t node) { words_[node / 64].bits[0] |= Bit(node); }
  void AddSource(int64_t node) { words_[node / 64].bits[1] |= Bit(node); }

  // Call once, after all nodes have been added. Returns the number of slots.
  int64_t Number() {
    int64_t next = 0;
    for (const int side : {0, 1}) {
      for (Word& word : words_) {
        word.bits[1] &= ~word.bits[0];
        word.first[side] = static_cast<uint32_t>(next);
        next += std::popcount(word.bits[side]);
      }
    }
    return next;
  }

  uint32_t SlotOf(int64_t node) const {
    const Word& word = words_[node / 64];
    const uint64_t side = word.bits[1] >> (node % 64) & 1;
    return word.first[side] + std::popcount(word.bits[side] & (Bit(node) - 1));
  }

  template <class Visit>
  void ForEach(bool halo, Visit visit) const {
    for (int64_t first = 0; const Word& word : words_) {
      for (uint64_t bits = word.bits[halo ? 1 : 0]; bits != 0; bits &= bits - 1) {
        visit(first + std::countr_zero(bits));
      }
      first += 64;
    }
  }

 private:
  struct Word {
    std::array<uint64_t, 2> bits;  // Own, and halo.
    std::array<uint32_t, 2> first;
  };

  static uint64_t Bit(int64_t node) { return uint64_t{1} << (node % 64); }

  std::vector<Word> words_;
};

}  // namespace mqgnn
