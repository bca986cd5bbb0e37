#pragma once

#include <optional>

#include "trainer/data/caches/favourite_rows.h"
#include "trainer/data/device_feed.h"
#include "trainer/data/model_input.h"

namespace mqgnn {

struct RowOptions {
  Precision wire = Precision::kFloat32;
  const DeviceGraph* device = nullptr;  // If the rows are bound for one, whose caches may serve.
  std::vector<Range> ids = {{0, INT64_MAX}};  // All that will be asked for.
};

struct RowRequest {
  SparseMatrix* sums = nullptr;           // As in FetchOptions. Only kSummed has a use for it.
  std::optional<NodeLottery> favourites;  // Those of the sampler, whose rows are kept near.
  int64_t max_bytes = INT64_MAX;          // Of what is fetched; more is an InputError.
  Traffic* traffic = nullptr;             // It is added to.
  int type = 0;                           // For Find: that of the nodes, unless the plan is kTyped.
};

// Where all input rows come from, for every strategy, for inference and for Python. A row that is
// on the device, mapped or cached stays where it is; the others are fetched. With the default
// options and request, each is as the dataset stores it. Safe to call from many threads.
class RowSource {
 public:
  // The graph, and any device, must outlive it.
  RowSource(const DistGraph& graph, InputPlan plan, RowOptions options = {});

  const InputPlan& plan() const { return plan_; }

  // Unless the plan is kTyped, the nodes must have one type. One that has no features, and no
  // learned rows in the plan, gets the single feature 1.
  Inputs Load(std::span<const NodeId> nodes, const RowRequest& request = {}) const;

  // Whether the device can do that without the host, and the same for `nodes` that are there.
  bool FindsOnDevice(const RowRequest& request = {}) const;
  Inputs Find(WaitingGpu& gpu, std::span<const NodeId> nodes, const RowRequest& request = {}) const;

 private:
  struct Loading;

  void LoadByType(std::span<const NodeId> nodes, Loading& loading) const;
  InputRows LoadFeatures(std::span<const NodeId> nodes, Loading& loading) const;

  const DistGraph& graph_;
  InputPlan plan_;
  RowOptions options_;
  mutable FavouriteRows favourites_;
};

}  // namespace mqgnn
