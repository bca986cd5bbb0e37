#pragma once

#include <thread>

#include "common/base/ordered_queue.h"
#include "trainer/data/queues/pipeline.h"
#include "trainer/embed/walk_batches.h"
#include "trainer/parallel/table/smoothing.h"

namespace mqgnn {

// Consecutive steps whose rows the table holds at once.
struct WalkPass {
  struct Step {
    std::shared_ptr<WalkBatch> batch;
    std::unique_ptr<Executor> memory;
  };

  std::vector<Step> steps;
  int64_t keys = 0;  // On the rank that has most; 0 if the whole table stays in place.
  double began = 0;  // This and the next: when it was prepared, in SteadySeconds.
  double ready = 0;
};

// Prepares each pass while the one before trains. Worker threads sample; one more thread writes the
// pass before last back, plans the exchanges, and loads the rows. Where a pass ends changes no
// result.
class Passes {
 public:
  struct Setup {
    const Job& job;
    const WalkBatches& batches;
    ParameterServer& server;
    Stream& preparing;
    Range steps;
    const EmbedOptions& options;
    int64_t memory;  // For the steps of one pass.
  };

  // A collective.
  explicit Passes(const Setup& setup);
  Passes(const Passes&) = delete;
  Passes& operator=(const Passes&) = delete;
  ~Passes();

  // Starts on the next pass, which will end no later than step `until`, and reuses the memory of
  // one that is `done`.
  void Prepare(int64_t until, WalkPass done = {});

  // Returns once nothing is being prepared, so that the table may be read.
  void Wait();

  // The pass that was asked for, which has then begun in the table.
  WalkPass Begin();

  const std::vector<int64_t>& sent_keys() const { return sent_keys_; }  // By rank.

 private:
  struct Planned {
    WalkPass::Step step;
    Array<Key> owned;
  };
  struct Fill {
    double load;
    int64_t keys;
  };

  Planned Plan();
  Fill FillOf(int64_t steps, int64_t bytes);
  WalkPass Make(int64_t until);

  Setup setup_;
  EmbeddingTable& table_;
  std::unique_ptr<Communicator> lane_;
  std::unique_ptr<Communicator> staged_;  // The lane, for a GPU's buffers.
  PassSmoothing smoothing_;
  int64_t planned_;               // The next step to plan.
  std::optional<Planned> spare_;  // One that did not fit its pass.
  std::vector<std::unique_ptr<Executor>> idle_;
  std::vector<int64_t> sent_keys_;
  bool warned_ = false;
  std::optional<PipelineOf<std::shared_ptr<WalkBatch>>> sampled_;  // Unless a GPU samples.
  OrderedQueue<std::packaged_task<WalkPass()>> orders_{1};
  int64_t ordered_ = 0;
  std::future<WalkPass> coming_;
  std::optional<WalkPass> ready_;
  std::jthread thread_;
};

}  // namespace mqgnn
