#include "trainer/strategies/strategies.h"

#include "trainer/strategies/data_parallel/data_parallel.h"
#include "trainer/strategies/full_batch/full_batch.h"
#include "trainer/strategies/split_parallel/split_parallel.h"

namespace mqgnn {

std::unique_ptr<Strategy> MakeStrategy(Job& job, const Model& model, const Examples& training,
                                       const TrainOptions& options, Range steps) {
  const auto make = options.full_batch()          ? MakeFullBatch
                    : options.strategy == "split" ? MakeSplitParallel
                                                  : MakeDataParallel;
  return make(job, model, training, options, steps);
}

}  // namespace mqgnn
