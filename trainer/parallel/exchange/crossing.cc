#include "trainer/parallel/exchange/crossing.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "common/comm/lists.h"
#include "common/graph/node_index.h"

namespace mqgnn {
namespace {

// When a halo row travels. Those that the first reader needs leave as soon as their writer is done,
// while the next writer computes. The others follow in the order of their first use, while the
// earlier readers compute. So the link is busy during both layers.
struct Timetable {
  int rounds() const { return writers + readers - 1; }
  int RoundOf(int writer, int reader) const { return reader == 0 ? writer : writers - 1 + reader; }
  Crossing::Round Describe(int round) const {
    return {.last_writer = std::min(round, writers - 1),
            .first_reader = std::max(0, round - writers + 1)};
  }
  Range RowsOf(int writer, int64_t rows) const { return EvenShare(rows, writers, writer); }
  int WriterOf(int64_t row, int64_t rows) const {
    const auto all = std::views::iota(0, writers - 1);
    const auto before = [&](int writer) { return RowsOf(writer, rows).end <= row; };
    return static_cast<int>(std::ranges::partition_point(all, before) - all.begin());
  }

  int writers;
  int readers;
};

// The readers' nodes, parted into this rank's and the halo.
struct Needs {
  Array<NodeId> own;
  std::vector<NodeId> halo;        // Distinct.
  std::vector<int> first_readers;  // By halo node.
};

// Leaves in `rows` each node's position in `own`, or the complement of that in `halo`.
Needs PartNeeds(std::span<const std::span<const NodeId>> nodes, const RouteOptions& options,
                std::vector<Array<Row>>& rows) {
  int64_t total = 0;
  for (const std::span<const NodeId> some : nodes) total += std::ssize(some);
  Needs needs{.own = Array<NodeId>(Narrow<int32_t>(total, "the number of rows that a rank reads"))};
  const int rank = options.comm != nullptr ? options.comm->rank() : 0;
  int32_t own = 0;
  for (const std::span<const NodeId> some : nodes) {
    Row* row = rows.emplace_back(std::ssize(some)).data();
    for (const NodeId node : some) {
      const bool here = options.comm == nullptr || options.owners->PlaceOf(node).rank == rank;
      needs.own[own] = node;
      *row++ = Row{here ? own : -1};
      own += here ? 1 : 0;
    }
  }
  needs.own.Truncate(own);
  NodeIndex halo(total - own);
  for (int reader = 0; reader < std::ssize(nodes); ++reader) {
    for (int64_t i = 0; i < rows[reader].size(); ++i) {
      Row& row = rows[reader][i];
      if (Index(row) < 0) row = static_cast<Row>(~Index(halo.Insert(nodes[reader][i])));
    }
    needs.first_readers.resize(halo.nodes().size(), reader);
  }
  needs.halo.assign(halo.nodes().begin(), halo.nodes().end());
  return needs;
}

struct Asked {
  std::vector<int32_t> halo_rows;  // By halo node.
  std::vector<NodeId> wanted;      // By other ranks, in the order of sending.
};

// A collective, which adds the rounds.
Asked AskOwners(const Needs& needs, const Timetable& schedule, const RouteOptions& options,
                std::vector<Crossing::Round>& rounds) {
  Communicator& comm = *options.comm;
  std::vector<std::vector<int32_t>> groups(static_cast<size_t>(schedule.rounds()) * comm.size());
  for (int32_t i = 0; i < std::ssize(needs.halo); ++i) {
    const auto [rank, row] = options.owners->PlaceOf(needs.halo[i]);
    const int writer = schedule.WriterOf(row, options.owners->rows(rank));
    groups[schedule.RoundOf(writer, needs.first_readers[i]) * comm.size() + rank].push_back(i);
  }
  Asked asked{.halo_rows = std::vector<int32_t>(needs.halo.size())};
  int32_t halo = 0;
  for (int number = 0; number < schedule.rounds(); ++number) {
    Crossing::Round& round = rounds.emplace_back(schedule.Describe(number));
    Lists<NodeId> asking;
    for (int rank = 0; rank < comm.size(); ++rank) {
      for (const int32_t i : groups[number * comm.size() + rank]) {
        asking.values.push_back(needs.halo[i]);
        asked.halo_rows[i] = halo++;
      }
      asking.starts.push_back(std::ssize(asking.values));
    }
    Lists<NodeId> wanted = SwapLists(comm, asking);
    asked.wanted.insert(asked.wanted.end(), wanted.values.begin(), wanted.values.end());
    round.halo = {halo - std::ssize(asking.values), halo};
    round.sent = {std::ssize(asked.wanted) - std::ssize(wanted.values), std::ssize(asked.wanted)};
    round.halo_starts = std::move(asking.starts);
    round.sent_starts = std::move(wanted.starts);
  }
  return asked;
}

// The matrices one below the other. They then share its entries.
SparseMatrix Stack(const std::vector<SparseMatrix*>& matrices) {
  int64_t rows = 0;
  int64_t entries = 0;
  for (const SparseMatrix* matrix : matrices) {
    rows += matrix->rows();
    entries += matrix->entries.size();
  }
  SparseMatrix all{matrices[0]->columns,
                   Array<int64_t>(Narrow<int32_t>(rows + 1, "the number of a rank's rows"), 0),
                   Array<SparseMatrix::Entry>(entries)};
  for (int64_t row = 0; SparseMatrix* matrix : matrices) {
    const int64_t first = all.offsets[row];
    std::ranges::copy(matrix->entries, all.entries.begin() + first);
    for (const int64_t end : matrix->offsets.span().subspan(1)) all.offsets[++row] = first + end;
    matrix->entries = {all.entries.owner(),
                       all.entries.span().subspan(first, matrix->entries.size())};
  }
  return all;
}

}  // namespace

Routes PlanRoutes(std::span<const std::span<const NodeId>> needs, const RouteOptions& options) {
  const Timetable schedule{options.writers, static_cast<int>(needs.size())};
  Routes routes;
  Crossing& crossing = routes.crossing;
  Needs parted = PartNeeds(needs, options, routes.rows);
  const Asked asked = options.comm != nullptr && options.comm->size() > 1
                          ? AskOwners(parted, schedule, options, crossing.rounds)
                          : Asked();

  const int64_t read_here = parted.own.size();
  if (!asked.wanted.empty()) {
    Array<NodeId> both(read_here + std::ssize(asked.wanted));
    std::ranges::copy(asked.wanted, std::ranges::copy(parted.own, both.begin()).out);
    parted.own = std::move(both);
  }
  Array<Row> numbers(parted.own.size());
  const int64_t own = options.number(parted.own, numbers);
  const int64_t columns =
      Narrow<int32_t>(own + crossing.halo_rows(), "the number of a rank's rows");
  for (Array<Row>& rows : routes.rows) {
    for (Row& row : rows) {
      row = Index(row) >= 0 ? numbers[Index(row)]
                            : static_cast<Row>(own + asked.halo_rows[~Index(row)]);
    }
  }
  for (Crossing::Round& round : crossing.rounds)
    round.picks = Picking(Within(numbers.span().subspan(read_here), round.sent), columns);
  for (int writer = 0; writer < options.writers; ++writer)
    crossing.writers.push_back({schedule.RowsOf(writer, own)});
  return routes;
}

Crossing Connect(Routes routes, std::vector<SparseMatrix> reads, bool gradients) {
  Crossing crossing = std::move(routes.crossing);
  const int64_t own = crossing.own_rows();
  for (size_t reader = 0; reader < reads.size(); ++reader) {
    SparseMatrix& matrix = reads[reader];
    matrix.columns = own + crossing.halo_rows();
    for (auto& entry : matrix.entries) entry.column = routes.rows[reader][Index(entry.column)];
    const int64_t first = reader > 0 ? crossing.read_rows() : 0;
    crossing.readers.push_back({{first, first + matrix.rows()}, std::move(matrix)});
  }
  if (!gradients) return crossing;

  std::vector<SparseMatrix*> products;
  products.reserve(crossing.readers.size() + crossing.rounds.size());
  for (Crossing::Reader& reader : crossing.readers) products.push_back(&reader.reads);
  for (Crossing::Round& round : crossing.rounds) products.push_back(&round.picks);
  SparseMatrix transpose = Transpose(Stack(products));
  for (Crossing::Writer& writer : crossing.writers)
    writer.gradient = SliceRows(transpose, writer.rows);
  for (Crossing::Round& round : crossing.rounds)
    round.gradient = SliceRows(transpose, {own + round.halo.begin, own + round.halo.end});
  return crossing;
}

Array<std::byte> FetchHalo(Communicator& comm, const Crossing& crossing, int64_t row_bytes,
                           const std::function<const void*(int64_t row)>& own) {
  constexpr int64_t kAhead = 8;
  Array<std::byte> halo(crossing.halo_rows() * row_bytes);
  for (const Crossing::Round& round : crossing.rounds) {
    Array<std::byte> sent(round.sent.size() * row_bytes);
    const auto row_at = [&](int64_t i) { return own(Index(round.picks.entries[i].column)); };
    for (int64_t i = 0; i < round.sent.size(); ++i) {
      if (i + kAhead < round.sent.size()) __builtin_prefetch(row_at(i + kAhead));
      std::memcpy(&sent[i * row_bytes], row_at(i), row_bytes);
    }
    comm.AllToAll(RowExchange(sent.data(), round.sent_starts,
                              halo.data() + round.halo.begin * row_bytes, round.halo_starts,
                              row_bytes, OwnerOfBoth(sent, halo)))
        .get();
  }
  return halo;
}

}  // namespace mqgnn
