#pragma once

#include "trainer/job/job.h"
#include "trainer/parallel/exchange/owners.h"
#include "trainer/parallel/strategies/step_plan.h"
#include "trainer/parallel/strategies/strategy.h"

namespace mqgnn {

// A collective: the subgraphs of a full batch, in the order of their ids, each with its rank.
//
// They are the dataset's parts. If there are more than ranks, the ranks time the model's forward
// and backward pass on each, in pieces of about `piece_rows`, and MapSubgraphs evens those times
// out.
std::vector<Subgraph> ChooseSubgraphs(const StrategySetup& setup, int64_t piece_rows);

// A collective, unless `routes` has no communicator: the plan by which a rank computes `nodes` from
// all their neighbours that are not `hidden` in every layer, in as many pieces as there are
// writers. Its top reads no row.
//
// Each rank reads the features of its own nodes, and gets those of the halo from the others. What
// the first layer starts from never changes, so it is worked out here, once.
//
// The plan is on the device that computes. One that would not fit is refused with its bytes.
std::shared_ptr<StepPlan> LayOutNodes(const Job& job, const Model& model,
                                      std::span<const NodeId> nodes, const RouteOptions& routes,
                                      const HiddenEdges& hidden = {},
                                      Precision wire = Precision::kFloat32);

// Throws InputError, with the bytes, unless a step by that plan fits.
void RequireRoom(const Job& job, const Model& model, StepPlan& plan);

// Puts the arrays of a plan, a crossing or some examples on the stream's device, and waits for
// that.
template <class Holder>
void MoveToDevice(Stream& stream, Holder& holder) {
  if (!stream.on_gpu()) return;
  ForEachArray(holder, [&]<class T>(Array<T>& array) {
    array = array.empty() ? Array<T>() : Upload<T>(stream, array);
  });
}

}  // namespace mqgnn
