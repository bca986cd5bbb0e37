#include "trainer/engine/learned_rows.h"

#include "common/base/log.h"

namespace mqgnn {
namespace {

// Up to this many values, a dense copy on each rank costs a step little.
constexpr int64_t kMostDenseValues = int64_t{1} << 24;

int64_t CountLearnedRows(const ModelSpec& spec) {
  int64_t rows = 0;
  for (const NodeInput& input : spec.inputs) rows += input.features == 0 ? input.nodes : 0;
  return rows;
}

}  // namespace

bool LearnedRows::Wanted(const ModelSpec& spec, const TrainOptions& options) {
  const bool asked =
      options.embeddings == "table" || options.table.memory || options.table.device_memory;
  if (asked && CountLearnedRows(spec) == 0)
    LogWarning("every node has features, so the model has no embeddings to keep in a table");
  const bool may =
      options.embeddings != "dense" && options.strategy == "data" && options.optimizer == "adam";
  return may && CountLearnedRows(spec) * spec.hidden > (asked ? 0 : kMostDenseValues);
}

std::vector<LearnedRows::Piece> LearnedRows::PiecesOf(const ModelSpec& spec) {
  const Blueprint blueprint = spec.LayOut();
  std::vector<Piece> pieces;
  int64_t keys = 0;
  for (int type = 0; type < std::ssize(spec.inputs); ++type) {
    if (spec.inputs[type].features > 0) continue;
    pieces.push_back({type, blueprint.parameters[blueprint.first_of_input[type]].values, keys});
    keys += spec.inputs[type].nodes;
  }
  return pieces;
}

LearnedRows::LearnedRows(Job& job, const ModelSpec& spec, const TrainOptions& options,
                         int64_t steps, Checkpoint& start)
    : job_(job),
      width_(spec.hidden),
      pieces_(PiecesOf(spec)),
      optimizer_(options.Optimization(steps)),
      step_(start.step),
      stream_(job.gradients().stream()),
      lane_(job.comm.NewLane()),
      server_(job, options.table,
              {{CountLearnedRows(spec), width_, SparseRule::kAdam},
               {},
               {stream_, stream_},
               options.output}),
      executor_(stream_) {
  const std::span<const float> moments = start.moments;
  const std::array<std::span<const float>, 3> groups = {
      start.weights, moments.first(start.weights.size()), moments.last(start.weights.size())};
  for (const auto& [type, values, first_key] : pieces_) {
    for (int64_t first = 0; first < values.size() / width_; first += server_.window()) {
      const int64_t end = std::min(values.size() / width_, first + server_.window());
      std::vector<float> rows;
      for (int64_t row = first; row < end; ++row) {
        for (const std::span<const float> group : groups)
          std::ranges::copy(group.subspan(values.begin + row * width_, width_),
                            std::back_inserter(rows));
        rows.push_back(0);
      }
      server_.Store({first_key + first, first_key + end}, rows.data());
    }
  }
  std::vector<float> rest = Rest(groups[1]);
  std::ranges::copy(Rest(groups[2]), std::back_inserter(rest));
  start.weights = Rest(groups[0]);
  start.moments = std::move(rest);
  LogInfo("keeping {} in the sharded table",
          FormatCount(CountLearnedRows(spec), "learned embedding"));
}

std::vector<float> LearnedRows::Rest(std::span<const float> whole) const {
  std::vector<float> rest;
  auto next = whole.begin();
  for (const Piece& piece : pieces_) {
    rest.insert(rest.end(), next, whole.begin() + piece.values.begin);
    next = whole.begin() + piece.values.end;
  }
  rest.insert(rest.end(), next, whole.end());
  return rest;
}

std::vector<float> LearnedRows::Whole(std::span<const float> rest, int64_t group) {
  const TableLayout& layout = server_.shard().layout();
  std::vector<float> whole;
  whole.reserve(rest.size() + layout.keys * width_);
  for (const auto& [type, values, first_key] : pieces_) {
    const size_t before = values.begin - whole.size();
    std::ranges::copy(rest.first(before), std::back_inserter(whole));
    rest = rest.subspan(before);
    const int64_t end = first_key + values.size() / width_;
    for (int64_t first = first_key; first < end; first += server_.window()) {
      const Array<float> rows =
          server_.Collect({first, std::min(end, first + server_.window())}, true);
      for (int64_t at = group * width_; at < rows.size(); at += layout.stride())
        whole.insert(whole.end(), &rows[at], &rows[at] + width_);
    }
  }
  whole.insert(whole.end(), rest.begin(), rest.end());
  return whole;
}

std::vector<float> LearnedRows::WholeMoments(std::span<const float> rest) {
  std::vector<float> both = Whole(rest.first(rest.size() / 2), 1);
  std::ranges::copy(Whole(rest.last(rest.size() / 2), 2), std::back_inserter(both));
  return both;
}

// Each step is a pass of its own, since the pipeline's batches are not known far ahead.
RowLender::Loan LearnedRows::Lend(const Inputs& inputs) {
  stream_.Finish();
  executor_.Reset();
  int64_t count = 0;
  for (const InputRows& rows : inputs.types) count += rows.numbers.size();
  Array<Key> keys = executor_.Take<Key>(count);
  Key* next = keys.data();
  for (size_t i = 0; i < pieces_.size() && count > 0; ++i) {
    const Array<int64_t>& numbers = inputs.types[pieces_[i].type].numbers;
    executor_.Each(numbers.size(), KeysOfNumbers{numbers.data(), pieces_[i].first_key, next});
    next += numbers.size();
  }
  plan_ = KeyPlan(executor_, job_.gradients(), *lane_, server_.routes(), std::move(keys));
  EmbeddingTable& table = server_.shard();
  table.OpenPass();
  table_rows_ = table.Admit(executor_, plan_.TakeOwned());
  table.LoadPass(table.admitted());
  table.BeginPass();
  rows_ = plan_.Pull(executor_, job_.gradients(), table.Weights(executor_, table_rows_), width_);
  gradient_ = executor_.Take<float>(rows_.size());
  return {rows_.data(), gradient_.data()};
}

void LearnedRows::TakeBack() {
  const Array<float> sums = plan_.Push(executor_, job_.gradients(), std::move(gradient_), width_);
  ++step_;
  server_.shard().Update(
      executor_, table_rows_, sums.data(),
      {static_cast<float>(optimizer_.RateAt(step_)), static_cast<float>(optimizer_.embedding_decay),
       static_cast<float>(step_)});
}

}  // namespace mqgnn
