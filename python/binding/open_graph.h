#pragma once

#include <map>
#include <mutex>
#include <shared_mutex>

#include "python/binding/edge_lists.h"
#include "trainer/data/row_source.h"
#include "trainer/job/job.h"
#include "trainer/run/train_options.h"

namespace mqgnn {

// Options, read as `mqgnn train` reads them, and so with its defaults and its checks.
struct Settings {
  explicit Settings(const std::map<std::string, std::string>& given);  // By key.

  TrainOptions train;
  std::string toml;
};

// A graph that any number of loaders share.
class OpenGraph {
 public:
  // A collective.
  OpenGraph(Communicator& comm, const JobOptions& options) : job(OpenJob(comm, options)) {
    job.served.reset();  // A graph that is all mapped needs no thread, and so outlives a fork.
  }

  // One that this process has for itself.
  OpenGraph(ListedGraph listed, Resources resources);

  // The first call of each scans the graph. They keep 8 bytes for each node, and for each target of
  // each edge type.
  std::span<const NodeId> by_ordinal();
  const std::vector<EdgeNumbers>& edge_numbers();

  // The nodes with these ordinals.
  std::vector<NodeId> Find(std::span<const int64_t> ordinals);

  // A copy of a column's values. Features come as float32, by way of the cache.
  Rows Read(std::span<const NodeId> nodes, const std::string& name) const;
  // The same for the features of nodes of one type.
  Rows ReadFeatures(const RowSource& source, std::span<const NodeId> nodes,
                    const RowRequest& request) const;

  Job job;
  // Shared while features are located, and exclusive while the cache is set, which happens once.
  mutable std::shared_mutex cache_use;
  bool cache_chosen = false;
  // What each GPU has of it, by index. The same lock guards them.
  struct OnGpu : DeviceGraph {
    using DeviceGraph::DeviceGraph;
    bool filled = false;
  };
  std::map<int, OnGpu> gpus;

 private:
  std::once_flag scanned_;
  Array<NodeId> by_ordinal_;
  std::once_flag numbered_;
  std::vector<EdgeNumbers> edge_numbers_;
  bool listed_ = false;
};

}  // namespace mqgnn
