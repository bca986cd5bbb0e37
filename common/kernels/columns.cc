#include "common/kernels/columns.h"

#include "common/base/chunks.h"
#include "common/base/parallel.h"

namespace mqgnn {

void Run(const ColumnMove& move) {
  ParallelFor(move.table.rows, 512, [move](Range rows) {
    for (const Range outputs : Chunks(move.weight.rows, 16)) {  // A cache line of the table.
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t output = outputs.begin; output < outputs.end; ++output) move(row, output);
      }
    }
  });
}

}  // namespace mqgnn
