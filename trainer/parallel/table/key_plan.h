#pragma once

#include "common/comm/communicator.h"
#include "trainer/parallel/table/executor.h"
#include "trainer/parallel/table/links.h"

namespace mqgnn {

// How the rows of one rank's distinct keys come from their owners, and how the gradients go back.
// Every rank on the way merges equal keys, so a row crosses a link once, and gradients arrive
// summed. Its arrays are on the executor's device.
class KeyPlan {
 public:
  KeyPlan() = default;

  // A collective, in which only the keys travel. `comm` is for the executor's device, and `lane`
  // for the host.
  KeyPlan(Executor& executor, Communicator& comm, Communicator& lane, const KeyRoutes& routes,
          Array<Key> keys);

  // The distinct keys that any rank wants of this one. They are needed only to find their rows.
  Array<Key> TakeOwned() { return std::move(owned_); }

  // Two collectives that copy nothing to the host. The first takes the rows of the owned keys, and
  // returns those of the keys asked for; the second goes the other way.
  Array<float> Pull(Executor& executor, Communicator& comm, Array<float> rows, int64_t width) const;
  Array<float> Push(Executor& executor, Communicator& comm, Array<float> gradient,
                    int64_t width) const;

  // Adds the keys that this rank sent to each rank.
  void CountSent(std::span<int64_t> by_rank) const;
  int64_t bytes() const;

 private:
  struct Stage {
    std::vector<int64_t> sent_starts;  // By rank, in rows; so is the next.
    std::vector<int64_t> received_starts;
    Array<Row> order;      // Of the keys that this rank has, as it sends them.
    Array<Row> merged;     // The place of each received key among those that it then has.
    SparseMatrix merging;  // The transpose of that.
  };

  std::vector<Stage> stages_;
  Array<Key> owned_;
};

}  // namespace mqgnn
