#include "trainer/parallel/table/learned_rows.h"

#include "common/base/log.h"

namespace mqgnn {
namespace {

// Up to this many values, a dense copy on each rank costs a step little.
constexpr int64_t kMostDenseValues = int64_t{1} << 24;
constexpr int64_t kFetchedValues = int64_t{1} << 22;  // At once.

}  // namespace

bool LearnedRows::Wanted(const ModelSpec& spec, TableSettings::Embeddings asked) {
  using enum TableSettings::Embeddings;
  if (asked == kTable && spec.learned_rows() == 0)
    LogWarning("every node has features, so the model has no embeddings to keep in a table");
  return spec.learned_rows() * spec.hidden > (asked == kTable ? 0 : kMostDenseValues);
}

std::vector<LearnedRows::Stored> LearnedRows::StoredOf(const Setup& setup) {
  const Blueprint blueprint = setup.spec.LayOut();
  std::vector<Stored> stored;
  stored.reserve(blueprint.parameters.size());
  for (const Parameter& parameter : blueprint.parameters) stored.push_back({parameter});
  for (int64_t keys = 0, type = 0; setup.in_table && type < std::ssize(setup.spec.inputs); ++type) {
    if (setup.spec.inputs[type].features > 0) continue;
    Stored& rows = stored[blueprint.first_of_input[type]];
    rows.type = static_cast<int>(type);
    rows.keys = {keys, keys + setup.spec.inputs[type].nodes};
    keys = rows.keys.end;
  }
  return stored;
}

LearnedRows::LearnedRows(Job& job, const Setup& setup)
    : job_(job),
      width_(setup.spec.hidden),
      stored_(StoredOf(setup)),
      update_(setup.update),
      start_(setup.start),
      step_(setup.step),
      stream_(job.gradients().stream()),
      executor_(stream_) {
  if (!setup.in_table) return;
  lane_ = job.comm.NewLane();
  server_.emplace(job, setup.table,
                  ParameterServer::Setup{{setup.spec.learned_rows(), width_, SparseRule::kAdam},
                                         {.other = std::bind_front(&LearnedRows::FreshRow, this)},
                                         {stream_, stream_},
                                         setup.output});
  LogInfo("keeping {} in the sharded table",
          FormatCount(setup.spec.learned_rows(), "learned embedding"));
}

void LearnedRows::FreshRow(int64_t key, float* weights) const {
  const Stored& rows =
      *std::ranges::find_if(stored_, [&](const Stored& each) { return key < each.keys.end; });
  const int64_t first = rows.parameter.values.begin + (key - rows.keys.begin) * width_;
  for (int64_t i = 0; i < width_; ++i) weights[i] = InitialValue(rows.parameter, start_, first + i);
}

std::vector<float> LearnedRows::Fresh() const {
  std::vector<Parameter> rest;
  for (const Stored& each : stored_) {
    if (each.type < 0) rest.push_back(each.parameter);
  }
  return InitialValues(rest, start_);
}

std::vector<float> LearnedRows::Load(const Source& read, int64_t groups) {
  const int64_t total = stored_.back().parameter.values.end;
  const auto take = [&](Range values, int64_t group, std::vector<float>& into) {
    into.resize(into.size() + values.size());
    if (job_.comm.rank() == 0)
      read(group * total + values.begin, std::span(into).last(values.size()));
  };
  for (const auto& [parameter, type, keys] : stored_) {
    if (type < 0) continue;
    for (const Range some : Chunks(keys, server_->window())) {
      const int64_t count = some.size();
      const int64_t begin = parameter.values.begin + (some.begin - keys.begin) * width_;
      std::vector<float> values;
      for (int64_t group = 0; group < groups; ++group)
        take({begin, begin + count * width_}, group, values);
      Broadcast(job_.comm, values);
      const int64_t stride = server_->shard().layout().stride();
      std::vector<float> rows(count * stride);
      for (int64_t i = 0; i < groups * count; ++i)
        std::copy_n(&values[i * width_], width_, &rows[i % count * stride + i / count * width_]);
      server_->Store(some, rows.data());
    }
  }
  std::vector<float> rest;
  for (int64_t group = 0; group < groups; ++group) {
    for (const Stored& each : stored_) {
      if (each.type < 0) take(each.parameter.values, group, rest);
    }
  }
  Broadcast(job_.comm, rest);
  return rest;
}

void LearnedRows::Save(std::span<const float> rest, int64_t groups, const Sink& write) {
  for (int64_t group = 0; group < groups; ++group) {
    for (const auto& [parameter, type, keys] : stored_) {
      if (type >= 0) {
        server_->Collect(keys, {group * width_, (group + 1) * width_}, step_, write);
      } else {
        write(rest.first(parameter.values.size()));
        rest = rest.subspan(parameter.values.size());
      }
    }
  }
}

Array<Key> LearnedRows::KeysOf(Executor& executor, const Inputs& inputs) const {
  int64_t count = 0;
  for (const InputRows& rows : inputs.types) count += rows.numbers.size();
  Array<Key> keys = executor.Take<Key>(count);
  for (Key* next = keys.data(); const Stored& each : stored_) {
    if (each.type < 0 || count == 0) continue;
    const Array<int64_t>& numbers = inputs.types[each.type].numbers;
    executor.Each(numbers.size(), KeysOfNumbers{numbers.data(), each.keys.begin, next});
    next += numbers.size();
  }
  return keys;
}

Array<float> LearnedRows::Fetch(const Inputs& inputs) {
  Executor host(HostStream());
  const Array<Key> keys = KeysOf(host, inputs);
  Array<float> rows(std::ssize(keys) * width_);
  const int64_t at_once = CeilDiv(kFetchedValues, width_ * job_.comm.size());
  for (const Range some : Chunks(keys.size(), at_once)) {
    OnAnyRank(job_.comm, true);
    std::ranges::copy(server_->Fetch(Array<Key>::CopyOf(Within(keys, some))),
                      &rows[some.begin * width_]);
  }
  return rows;
}

void LearnedRows::Serve() {
  while (server_ && OnAnyRank(job_.comm, false)) server_->Fetch({});
}

// Each step is a pass of its own, since the pipeline's batches are not known far ahead.
RowLender::Loan LearnedRows::Lend(const Inputs& inputs) {
  executor_.Reset();
  plan_ =
      KeyPlan(executor_, job_.gradients(), *lane_, server_->routes(), KeysOf(executor_, inputs));
  EmbeddingTable& table = server_->shard();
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
  rows_ = {};
  ++step_;
  server_->shard().Update(executor_, table_rows_, sums.data(),
                          {static_cast<float>(update_.RateAt(step_)),
                           static_cast<float>(update_.embedding_decay), static_cast<float>(step_)});
}

}  // namespace mqgnn
