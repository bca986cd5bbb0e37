#pragma once

#include <vector>

#include "common/kernels/cpu/tiles/prefetch_list.h"
#include "common/kernels/cpu/tiles/tile.h"
#include "common/kernels/sparse_matrix.h"

namespace mqgnn {

// Brings the next tile's rows from memory while the products of this one run, so that gathering
// costs little time of its own. It has them requested a few at a time, and sums what has arrived.
class Feeder {
 public:
  // The chain's rows from `first` on, as many as `to` has. Without data they are only requested.
  void Plan(const SummedRows& input, int64_t first, Tile to);
  // Spreads all that is planned over that much work, in the unit of Step.
  void Pace(int64_t work);
  // For a product that is about to do so much: the lines to request meanwhile.
  PrefetchList::Cursor Step(int64_t work);
  void Finish();

 private:
  struct Feed {
    SummedRows input;
    Range rows;  // Of the input.
    Tile to;
    int64_t delivered;  // The first row that is not.
    int64_t listed;     // The first entry whose source has not been requested.
    int64_t end;
    int64_t arrived = 0;  // What `listed` was a step ago.

    int64_t Start(int64_t row) const {
      return input.matrix != nullptr ? input.matrix->offsets[row] : row;
    }
    const float* Source(int64_t entry) const {
      return input.rows.row(input.matrix != nullptr ? Index(input.matrix->entries[entry].column)
                                                    : entry);
    }
    void Deliver(int64_t past, bool requested);
    void FindPages(int64_t first) const;
  };

  std::vector<Feed> feeds_;
  size_t current_ = 0;
  double floats_per_work_ = 0;
  double due_ = 0;
  PrefetchList list_;
};

}  // namespace mqgnn
