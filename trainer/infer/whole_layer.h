#pragma once

#include <memory>

#include "trainer/infer/layerwise.h"
#include "trainer/job/job.h"
#include "trainer/parallel/exchange/owners.h"
#include "trainer/parallel/table/row_store.h"

namespace mqgnn {

// One layer's rows for all nodes of a graph. Each is computed once, and kept by the rank that did.
// Every function but the accessors is a collective.
class WholeLayer {
 public:
  // Computes the first `options.layers` layers in turn, and returns the last. Rows that do not fit
  // in a quarter of `options.memory` go to `folder`. The job must outlive the result.
  static std::unique_ptr<WholeLayer> Compute(const Job& job, const Model& model,
                                             std::span<const float> weights,
                                             const InferenceOptions& options, const Path& folder);

  // What is left of a budget for the computation and the kept rows.
  static int64_t LessExchanges(int64_t memory) { return memory / 8 * 7; }

  // The rows of any nodes. Meanwhile it hands this rank's rows to those that want them.
  Array<float> Fetch(std::span<const NodeId> nodes);

  // Makes these rows the input of what is computed with `options`, whose memory they take from. It
  // is no collective, but that computation becomes one.
  void Supply(InferenceOptions& options);

  // For a rank that will fetch no more: goes on handing out rows, until no rank will.
  void Serve();

  int64_t spilled_bytes() const { return spilled_bytes_; }  // By this rank, for all layers so far.

 private:
  enum class State : uint8_t { kDone, kComputing, kAsking };

  WholeLayer(const Job& job, int64_t width, const InferenceOptions& options, const Path& folder);

  State Busiest(State own) const;
  // `wanted` has the rows that this rank asks of each rank.
  void Exchange(const std::vector<std::span<const RowPlace>>& wanted);

  Communicator& comm_;
  Owners owners_;
  RowStore rows_;
  int64_t rows_at_once_;  // That one rank asks of another.
  int64_t spilled_bytes_;
};

}  // namespace mqgnn
