#pragma once

#include "common/graph/node_bitmap.h"
#include "trainer/data/model_input.h"
#include "trainer/job/job.h"
#include "trainer/parallel/exchange/owners.h"
#include "trainer/parallel/table/disk_rows.h"

namespace mqgnn {

// The nodes that a rank computes in one layer.
struct OwnNodes {
  Array<NodeId> in_order;
  NodeBitmap numbers;
  Array<int32_t> places;  // By number, unless they are in the order of their ids.
  bool all = false;       // Of the graph, so that their ids are their numbers.

  int64_t PlaceAt(int64_t number) const { return places.empty() ? number : places[number]; }
  int64_t PlaceOf(NodeId node) const { return PlaceAt(numbers.NumberOf(node)); }
};

// One layer's rows, each on the rank that computed it.
class LayerStore {
 public:
  // What the references refer to must outlive the store.
  struct Setup {
    Communicator& comm;
    const Owners& owners;
    const OwnNodes& nodes;
    int64_t width;
    int64_t memory;  // Of the whole computation.
    const Path& folder;
  };

  static bool FitsMemory(int64_t rows, int64_t width, int64_t memory) {
    return 4 * rows * width <= memory / 4;
  }
  // What is left of a budget for the computation and the kept rows.
  static int64_t LessExchanges(int64_t memory) { return memory / 8 * 7; }

  explicit LayerStore(const Setup& setup);  // A collective.

  int64_t width() const { return width_; }
  int64_t memory_bytes() const { return values_.bytes(); }
  int64_t disk_bytes() const { return disk_ ? 4 * nodes_.in_order.size() * width_ : 0; }
  bool in_place() const { return comm_.size() == 1 && !disk_; }  // Whether all rows are here.

  float* values() { return disk_ ? nullptr : values_.data(); }  // To be written; or if null:
  void Spill(int64_t first, MatrixView<const float> rows);

  // Where this rank has the rows in memory; null for the others. Safe to call from many threads.
  Inputs LocateHere(std::span<const NodeId> nodes) const;
  // A collective: where the rows of any nodes are. Meanwhile it hands this rank's rows to those
  // that want them.
  Inputs Locate(std::span<const NodeId> nodes);
  // Its counterpart for a rank that wants no more: goes on handing out rows, until no rank does.
  void Serve();

 private:
  enum class State : uint8_t { kDone, kComputing, kAsking };
  struct Wanted {
    NodeId node;
    float* to;
  };

  State Busiest(State own) const;
  void Read(std::span<const Wanted> rows) const;
  // `wanted` has the rows that this rank asks of each rank.
  void Exchange(const std::vector<std::span<const Wanted>>& wanted);

  Communicator& comm_;
  const Owners& owners_;
  const OwnNodes& nodes_;
  int64_t width_;
  int64_t rows_at_once_;  // That one rank asks of another.
  Array<float> values_;
  std::unique_ptr<DiskRows> disk_;
};

}  // namespace mqgnn
