#pragma once

#include "trainer/job/job.h"
#include "trainer/parallel/table/key_plan.h"
#include "trainer/parallel/table/table.h"
#include "trainer/parallel/table/table_settings.h"

namespace mqgnn {

// What went over the links of one speed, between hosts or within them.
struct LinkLoad {
  bool between_hosts = false;
  double speed = 0;
  int64_t bytes = 0;
};

// The whole embedding table, as one rank sees it: its own shard, and the routes to the others.
// Every function but the accessors is a collective.
class ParameterServer {
 public:
  struct Setup {
    TableLayout layout;
    EmbeddingTable::Start start;
    EmbeddingTable::Streams streams;
    Path output;  // The disk tier goes beside it, unless the settings say otherwise.
  };

  // Takes its budgets out of the job's.
  ParameterServer(Job& job, const TableSettings& settings, const Setup& setup);

  EmbeddingTable& shard() { return shard_; }
  const KeyRoutes& routes() const { return routes_; }

  // The weights of any distinct keys, on the host. It ends the running pass, as do the next two.
  Array<float> Fetch(Array<Key> keys);

  // Has the first rank write some columns of the rows of consecutive keys, a window at a time. It
  // throws if they are not finite, which is then blamed on `step`.
  void Collect(Range all, Range columns, int64_t step,
               const std::function<void(std::span<const float>)>& write);

  // Takes this rank's own among whole rows that every rank has. Not a collective.
  void Store(Range keys, const float* rows);

  // How many keys are collected or stored at once, for little memory.
  int64_t window() const { return CeilDiv(int64_t{1} << 18, shard_.layout().stride()); }

  // From the keys that this rank has sent to each.
  std::vector<LinkLoad> Loads(const std::vector<int64_t>& sent) const;

 private:
  std::vector<Key> OwnKeys(Range keys) const;

  Communicator& comm_;
  LinkTable links_;
  KeyRoutes routes_;
  EmbeddingTable shard_;
};

}  // namespace mqgnn
