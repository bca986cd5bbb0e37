#include "trainer/infer/whole_layer.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/comm/lists.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestExchange = int64_t{8} << 20;

int64_t RowsInExchange(Communicator& comm, int64_t width, int64_t memory) {
  const int64_t bytes =
      std::min(kLargestExchange, std::ranges::min(GatherValues(comm, memory)) / 32);
  return std::max<int64_t>(1, bytes / comm.size() / (4 * width + 32));
}

}  // namespace

WholeLayer::WholeLayer(const Job& job, int64_t width, const InferenceOptions& options,
                       const Path& folder)
    : comm_(job.comm),
      owners_(ShareParts(job.graph.info(), job.homes, comm_.size()), comm_.size()),
      rows_({owners_.rows(comm_.rank()), width, options.memory / 4, folder}),
      rows_at_once_(RowsInExchange(comm_, width, options.memory)),
      spilled_bytes_(rows_.disk_bytes()) {}

std::unique_ptr<WholeLayer> WholeLayer::Compute(const Job& job, const Model& model,
                                                std::span<const float> weights,
                                                const InferenceOptions& options,
                                                const Path& folder) {
  std::unique_ptr<WholeLayer> below;
  for (int layer = 0; layer < options.layers.value_or(model.spec().layers); ++layer) {
    const Stopwatch watch;
    std::unique_ptr<WholeLayer> next(
        new WholeLayer(job, model.shapes()[layer].output_width, options, folder));
    InferenceOptions own = options;
    own.layers = layer + 1;
    own.memory = LessExchanges(options.memory) - next->rows_.memory_bytes();
    if (below) {
      below->Supply(own);
      next->spilled_bytes_ += below->spilled_bytes_;
    }
    Infer(job.graph, model, weights, next->owners_.NodesOf(job.comm.rank()), own,
          [&](Range run, MatrixView<const float> rows) { next->rows_.Write(run.begin, rows); });
    if (below) below->Serve();
    below = std::move(next);
    if (const int64_t bytes = below->rows_.disk_bytes(); bytes > 0 || watch.seconds() > 1) {
      LogInfo("computed layer {} of {} in {}{}", layer + 1, model.spec().layers,
              FormatDuration(watch.seconds()),
              bytes > 0
                  ? Format("; this rank keeps {} of it in {}", FormatBytes(bytes), folder.string())
                  : "");
    }
  }
  return below;
}

void WholeLayer::Supply(InferenceOptions& options) {
  options.below = std::bind_front(&WholeLayer::Fetch, this);
  options.memory -= rows_.memory_bytes();
}

WholeLayer::State WholeLayer::Busiest(State own) const {
  return std::ranges::max(GatherValues(comm_, own));
}

Array<float> WholeLayer::Fetch(std::span<const NodeId> nodes) {
  Array<float> rows(std::ssize(nodes) * rows_.width());
  std::vector<std::vector<RowPlace>> by_rank(comm_.size());
  for (float* to = rows.data(); const NodeId node : nodes) {
    const auto [rank, row] = owners_.PlaceOf(node);
    by_rank[rank].push_back({row, std::exchange(to, to + rows_.width())});
  }
  std::vector<std::span<const RowPlace>> left;
  for (std::vector<RowPlace>& wanted : by_rank) {
    std::ranges::sort(wanted, {}, &RowPlace::row);
    left.emplace_back(wanted);
  }
  const std::span<const RowPlace> own = std::exchange(left[comm_.rank()], {});
  // A rank stays until all have theirs. Otherwise they would wait for the end of its computation.
  const auto is_empty = [](auto wanted) { return wanted.empty(); };
  while (Busiest(std::ranges::all_of(left, is_empty) ? State::kComputing : State::kAsking) ==
         State::kAsking) {
    std::vector<std::span<const RowPlace>> now;
    for (std::span<const RowPlace>& wanted : left) {
      now.push_back(wanted.first(std::min(std::ssize(wanted), rows_at_once_)));
      wanted = wanted.subspan(now.back().size());
    }
    Exchange(now);
  }
  rows_.Read(own);
  return rows;
}

void WholeLayer::Serve() {
  for (State all = Busiest(State::kDone); all != State::kDone; all = Busiest(State::kDone)) {
    if (all == State::kAsking) Exchange(std::vector<std::span<const RowPlace>>(comm_.size()));
  }
}

void WholeLayer::Exchange(const std::vector<std::span<const RowPlace>>& wanted) {
  const int64_t width = rows_.width();
  Lists<int64_t> asking;
  for (const auto& rows : wanted) {
    std::ranges::transform(rows, std::back_inserter(asking.values), &RowPlace::row);
    asking.starts.push_back(std::ssize(asking.values));
  }
  const Lists<int64_t> asked = SwapLists(comm_, asking);
  const int64_t leaving = std::ssize(asked.values) * width;
  Array<float> buffers(leaving + std::ssize(asking.values) * width);
  std::vector<RowPlace> given;
  given.reserve(asked.values.size());
  for (float* to = buffers.data(); const int64_t row : asked.values)
    given.push_back({row, std::exchange(to, to + width)});
  rows_.Read(given);
  comm_
      .AllToAll(RowExchange(buffers.data(), asked.starts, buffers.data() + leaving, asking.starts,
                            width, buffers.owner()))
      .get();
  for (const float* next = buffers.data() + leaving; const auto& rows : wanted) {
    for (const RowPlace& row : rows)
      std::copy_n(std::exchange(next, next + width), width, row.values);
  }
}

}  // namespace mqgnn
