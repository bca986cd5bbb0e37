#pragma once

#include <array>
#include <memory>

#include "trainer/parallel/table/executor.h"
#include "trainer/parallel/table/row_store.h"

namespace mqgnn {

struct TableLayout {
  int64_t keys = 0;   // Of all ranks.
  int64_t width = 0;  // The weights of a row.
  SparseRule rule = SparseRule::kNone;

  int64_t stride() const { return StrideOf(rule, width); }
};

// For one rank.
struct TableBudget {
  int64_t host = 0;
  int64_t device = 0;                // Only for a GPU.
  std::optional<int64_t> pass_keys;  // Works in passes of at most so many, even if all would fit.
  Path folder;                       // For the disk tier.
};

// One rank's shard of the embedding table: the keys that leave its number when divided by `ranks`.
//
// If the shard fits the device that computes, it stays there. Otherwise that device holds the rows
// of two *passes*: one that trains, and one that is written back and then prepared. A row of both
// is handed from one to the next, since its stored values are out of date.
//
// The calls for a pass are OpenPass, Admit for each step, LoadPass, and then BeginPass. The first
// three may run on another thread while the pass before trains. No other two calls may overlap.
class EmbeddingTable {
 public:
  struct Start {  // Weights are uniform within `bound`, and depend on their key alone.
    RandomKey key;
    float bound = 0;
    std::function<void(int64_t key, float* weights)> other;  // If set, it gives them instead.
  };
  struct Streams {
    Stream& computing;
    Stream& preparing;
  };

  EmbeddingTable(const TableLayout& layout, Start start, int rank, int ranks,
                 const TableBudget& budget, Streams streams);

  const TableLayout& layout() const { return layout_; }
  bool resident() const { return !store_; }
  int64_t pass_keys() const { return pass_keys_; }    // The most that fit.
  int64_t plan_bytes() const { return plan_bytes_; }  // What is left for one pass's steps.
  int64_t disk_rows() const { return store_ ? store_->disk_rows() : 0; }

  void OpenPass();
  // The rows that some of its keys will have. The executor must be on the preparing stream.
  Array<Row> Admit(Executor& executor, std::span<const Key> keys);
  int64_t admitted() const { return next_->index ? next_->index->size() : 0; }
  // Takes the first `keys` that were admitted, even if they do not fit.
  void LoadPass(int64_t keys);
  void BeginPass();

  // Of the pass that has begun.
  Array<float> Weights(Executor& executor, std::span<const Row> rows) const;
  void Update(Executor& executor, std::span<const Row> rows, const float* gradient,
              SparseStep step);

  // Whole rows of its own keys, in host memory. Both end the running pass. Write is for distinct
  // keys, while no other is prepared.
  void Read(std::span<const Key> keys, float* rows);
  void Write(std::span<const Key> keys, const float* rows);

 private:
  struct Pass {
    explicit Pass(Stream& stream) : memory(stream) {}

    Executor memory;
    std::optional<KeyIndex> index;
    Array<Row> earlier;           // Where the pass before has each row, if it has.
    std::vector<uint32_t> dirty;  // Each one's place in the shard, until it is written back.
    Array<float> rows;
  };

  void Fresh(int64_t row, float* values) const;
  void Divide(const TableBudget& budget);
  void WriteBack(Pass& pass);
  void Settle();
  std::vector<RowPlace> PlacesOf(std::span<const Key> keys, float* rows) const;
  // Runs `move` on pieces of the pass, with their rows in host memory.
  template <class Move>
  void ThroughHost(Pass& pass, bool loading, Move move);

  TableLayout layout_;
  Start start_;
  int rank_;
  int ranks_;
  int64_t shard_rows_;
  Streams streams_;
  Executor executor_;
  int64_t pass_keys_ = INT64_MAX;
  int64_t plan_bytes_ = INT64_MAX;
  std::optional<RowStore> store_;
  std::unique_ptr<Pass> running_;
  std::unique_ptr<Pass> next_;
  int64_t running_keys_ = 0;
  std::vector<uint32_t> loaded_;  // The next pass's `dirty`, until it begins.
  std::vector<Row> handed_;       // Its `earlier`, on the host.
  Array<float> staging_;          // Pinned.
};

}  // namespace mqgnn
