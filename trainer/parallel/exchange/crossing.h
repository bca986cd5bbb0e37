#pragma once

#include <functional>
#include <vector>

#include "common/comm/communicator.h"
#include "common/kernels/sparse_matrix.h"
#include "trainer/parallel/exchange/owners.h"

namespace mqgnn {

// How rows pass from one layer to the next, within and between ranks, and their gradients back.
//
// A rank computes each layer in pieces. Those of the lower layer *write* its own rows, and those of
// the upper one *read* own rows and halo rows, which other ranks send. Both directions are sparse
// products over one buffer:
//
//   forward    [ own | halo | sent ]    reads x [own | halo] is a reader's input;
//                                       picks x [own] is what is sent
//   backward   [ read | sent | halo ]   the transpose of both x [read | sent] is the gradient of
//                                       [own | halo], and that of the halo goes back as `sent`
//
// So a row's gradient is summed by one thread, in a fixed order.
struct Crossing {
  // One all-to-all. The backward pass takes the rounds in reverse, with writers and readers
  // swapped.
  struct Round {
    int last_writer = 0;   // It can leave once this piece is computed.
    int first_reader = 0;  // It must have arrived before this one is.
    Range sent;            // Among the rows of all rounds, as is the next.
    Range halo;
    std::vector<int64_t> sent_starts;  // By rank, within the round, as is the next.
    std::vector<int64_t> halo_starts;
    SparseMatrix picks;
    SparseMatrix gradient;  // Of its halo rows.
  };
  struct Writer {
    Range rows;
    SparseMatrix gradient;
  };
  struct Reader {
    Range rows;  // Of its product, among those of all readers.
    SparseMatrix reads;
  };

  int64_t own_rows() const { return writers.back().rows.end; }
  int64_t read_rows() const { return readers.back().rows.end; }
  int64_t halo_rows() const { return rounds.empty() ? 0 : rounds.back().halo.end; }
  int64_t sent_rows() const { return rounds.empty() ? 0 : rounds.back().sent.end; }
  int64_t buffer_rows() const {
    return std::max(own_rows(), read_rows()) + halo_rows() + sent_rows();
  }

  std::vector<Writer> writers;
  std::vector<Reader> readers;
  std::vector<Round> rounds;
};

// A crossing whose readers have no matrices yet.
struct Routes {
  Crossing crossing;
  std::vector<Array<Row>> rows;  // By reader: where each of its nodes is in [own | halo].
};

struct RouteOptions {
  // Null if this rank computes all that it reads, and so do the others.
  Communicator* comm = nullptr;
  const Owners* owners = nullptr;
  // The same on all ranks. Several write even shares of all the nodes that their rank owns.
  int writers = 1;
  // Numbers the rows that this rank writes, and returns how many there are. It is given those that
  // the readers need, in their order, and then those that other ranks do; both may repeat.
  std::function<int64_t(std::span<const NodeId> nodes, std::span<Row> rows)> number;
};

// A collective: asks the owners for the nodes that the readers need. Every rank has as many
// readers.
Routes PlanRoutes(std::span<const std::span<const NodeId>> needs, const RouteOptions& options);

// `reads` has a matrix for each reader, with a column for each of its nodes. Without `gradients`
// the crossing serves only the forward pass.
Crossing Connect(Routes routes, std::vector<SparseMatrix> reads, bool gradients);

// A collective of the host, for values that get no gradient. `own` says where the bytes of an own
// row are. Returns those of the halo rows, bit for bit.
Array<std::byte> FetchHalo(Communicator& comm, const Crossing& crossing, int64_t row_bytes,
                           const std::function<const void*(int64_t row)>& own);

}  // namespace mqgnn
