#include "model_server/batcher.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "common/base/chunks.h"
#include "common/base/parallel.h"
#include "common/graph/node_index.h"
#include "model_server/refusal.h"
#include "trainer/explain/explanation.h"
#include "trainer/infer/in_time.h"
#include "trainer/model/runner/runtime.h"
#include "trainer/run/report/page.h"

namespace mqgnn {
namespace {

// For fewer, waking a thread costs more than it saves, and takes a core from the connections.
constexpr int64_t kRowsPerThread = 512;

// Once a step has failed, the later ones are left out.
template <class Step>
void Attempt(std::exception_ptr& failure, const Query& query, Step step) {
  try {
    if (!failure) step();
  } catch (const InputError&) {
    failure = std::current_exception();
  } catch (const std::exception& error) {
    const bool here = query.deployment->graph().all_mapped();
    failure = std::make_exception_ptr(
        Refusal(here ? HttpCode::kFailed : HttpCode::kUnavailable, "{}", error.what()));
  }
}

// From the rows of a query's nodes.
Array<float> OutputsOf(const Query& query, Array<float> rows) {
  const Seeds& seeds = query.seeds;
  const TrainedModel* trained = query.deployment->trained();
  if (seeds.readout.offsets.empty()) return rows;
  Array<float> outputs(seeds.count * (trained != nullptr ? trained->spec.classes : 1));
  if (trained != nullptr) {
    OutputsFromRows(*query.deployment->model(), trained->weights, seeds, rows, INT64_MAX,
                    [&](Range examples, MatrixView<const float> some) {
                      std::copy(some.data, some.row(some.rows),
                                &outputs[examples.begin * some.columns]);
                    });
    return outputs;
  }
  const int64_t dim = rows.size() / seeds.nodes.size();
  const auto end = [&](int64_t i) { return &rows[Index(seeds.readout.entries[i].column) * dim]; };
  for (int64_t link = 0; link < seeds.count; ++link)
    outputs[link] = std::inner_product(end(2 * link), end(2 * link) + dim, end(2 * link + 1), 0.0F);
  return outputs;
}

void ExplainAnswer(const Query& query, std::span<const float> outputs, int64_t memory) {
  const Deployment& deployment = *query.deployment;
  Reasons& reasons = *query.reasons;
  const auto ids_of = [&](std::span<const NodeId> nodes) {
    std::vector<NodeId> stored(nodes.begin(), nodes.end());
    std::ranges::replace_if(
        stored, [&](NodeId node) { return reasons.new_ids.contains(node); }, NodeId{0});
    std::vector<std::string> ids = deployment.graph().UserIds(stored);
    for (size_t at = 0; at < ids.size(); ++at) {
      if (reasons.new_ids.contains(nodes[at])) ids[at] = reasons.new_ids[nodes[at]];
    }
    return ids;
  };
  reasons.text = JsonText(Explain({query.graph(), *deployment.trained(), *deployment.model(),
                                   query.seeds, outputs, reasons.most, memory, ids_of}));
}

int64_t CountExamples(const QueryQueue::Group& queries) {
  int64_t count = 0;
  for (const auto& each : queries) count += each->query.seeds.count;
  return count;
}

// The examples of some queries on a timed graph, end to end.
Seeds JoinInTime(const QueryQueue::Group& queries) {
  std::vector<NodeId> nodes;
  std::vector<double> times;
  std::vector<float> features;
  bool pairs = false;
  for (const auto& each : queries) {
    const Seeds& seeds = each->query.seeds;
    pairs = !seeds.pairs.empty();
    for (int64_t end = 0; end < (pairs ? 2 : 1) * seeds.count; ++end) {
      const int64_t row = pairs ? Index(seeds.pairs[end]) : end;
      nodes.push_back(seeds.nodes[row]);
      if (!pairs || end % 2 == 0) times.push_back(seeds.times[row]);
    }
    features.insert(features.end(), seeds.features.begin(), seeds.features.end());
  }
  Seeds all = pairs ? SeedsOfPairs(nodes, times) : SeedsOfNodes(nodes, times);
  all.features = Array<float>::CopyOf(features);
  return all;
}

std::vector<Array<float>> RowsOfEach(const QueryQueue::Group& queries, std::span<const float> all,
                                     int64_t width) {
  std::vector<Array<float>> answers;
  for (int64_t end = 0; const auto& each : queries) {
    const int64_t begin = std::exchange(end, end + each->query.seeds.count * width);
    answers.push_back(Array<float>::CopyOf(Within(all, {begin, end})));
  }
  return answers;
}

std::vector<Array<float>> AskScript(const QueryQueue::Group& queries) {
  const Query& first = queries[0]->query;
  const Deployment& deployment = *first.deployment;
  std::vector<const Seeds*> seeds;
  for (const auto& each : queries) seeds.push_back(&each->query.seeds);
  const bool vectors = first.layers || first.recommendations;
  const ModelSpec& spec = deployment.trained()->spec;
  const int64_t width = vectors ? spec.hidden : spec.classes;
  return RowsOfEach(
      queries,
      deployment.script()->Compute(deployment.version(), first.graph(), seeds, vectors, width),
      width);
}

}  // namespace

Batcher::Batcher(const Options& options)
    : options_(options),
      queue_(options.patience),
      pipeline_(
          {.steps = INT64_MAX / 4, .depth = options.depth, .workers = options.depth},
          [this](int64_t step) { return Sample(queue_.Take(step, options_.most_nodes)); }, Gather),
      thread_([this] { Run(); }) {}

InferenceOptions Batcher::OptionsOf(const Query& query) const {
  return {.fanouts = query.fanouts,
          .key = RandomKey::For(Purpose::kEvaluation, 0),
          .memory = query.deployment->memory().left() / (2 * options_.depth + 2),
          .layers = query.layers};
}

Batcher::Work Batcher::Sample(QueryQueue::Group queries) const {
  Work work{std::move(queries)};
  if (work.queries.empty() || CountExamples(work.queries) == 0) return work;
  const Query& first = work.queries[0]->query;
  if (first.deployment->script() != nullptr) return work;
  Attempt(work.failure, first, [&] {
    if (first.graph().info().timed()) {
      const InferenceInTime inference(first.graph(), *first.deployment->model(), OptionsOf(first));
      work.examples = JoinInTime(work.queries);
      if (work.examples.count <= inference.ExamplesAtOnce(1))
        work.batch = inference.Prepare(JoinInTime(work.queries));
      return;
    }
    int64_t count = 0;
    for (const auto& each : work.queries) count += each->query.seeds.nodes.size();
    NodeIndex index(count);
    work.rows = Array<Row>(count);
    for (Row* next = work.rows.data(); const auto& each : work.queries) {
      for (const NodeId node : each->query.seeds.nodes) *next++ = index.Insert(node);
    }
    work.nodes = index.TakeNodes();
    const Model* model = first.deployment->model();
    if (model == nullptr) return;
    work.neighborhood.emplace(first.graph(), *model, Array<NodeId>::CopyOf(work.nodes),
                              OptionsOf(first), first.deployment->device());
  });
  return work;
}

void Batcher::Gather(Work& work) {
  if (work.queries.empty()) return;
  const Query& first = work.queries[0]->query;
  Attempt(work.failure, first, [&] {
    if (work.neighborhood) return work.neighborhood->Gather(/*server_sums=*/!first.extended);
    if (!work.nodes.empty()) work.ordinals = first.graph().Read(work.nodes, kOrdinalColumn);
  });
}

std::vector<Array<float>> Batcher::ComputeInTime(Work& work) const {
  const Query& first = work.queries[0]->query;
  const Model& model = *first.deployment->model();
  const std::span<const float> weights = first.deployment->trained()->weights;
  const Neighborhood::Device* device = first.deployment->device();
  const ModelSpec& spec = model.spec();
  const int64_t width =
      spec.takes_pairs() && work.examples.pairs.empty() ? spec.vector_width() : spec.classes;
  Array<float> all(work.examples.count * width);
  if (work.batch) {
    all = device != nullptr ? InferBatch(model, *work.batch, device->weights, &device->buffer)
                            : InferBatch(model, *work.batch, weights, nullptr);
    all = WithTrends(first.graph(), spec, work.examples, std::move(all));
  } else {
    InferenceInTime(first.graph(), model, OptionsOf(first))
        .Run(work.examples, device != nullptr ? device->buffer.queue() : HostStream(), weights,
             options_.threads, [&](Range examples, MatrixView<const float> some) {
               std::copy(some.data, some.row(some.rows), &all[examples.begin * width]);
             });
  }
  return RowsOfEach(work.queries, all, width);
}

std::vector<Array<float>> Batcher::ComputeAnswers(Work& work) const {
  const Query& first = work.queries[0]->query;
  std::vector<Array<float>> answers;
  if (CountExamples(work.queries) == 0) return std::vector<Array<float>>(work.queries.size());
  if (first.deployment->script() != nullptr) return AskScript(work.queries);
  if (first.graph().info().timed()) return ComputeInTime(work);
  const Deployment& deployment = *first.deployment;
  const Array<float> all =
      work.neighborhood
          ? work.neighborhood->Compute(deployment.trained()->weights)
          : deployment.embedding()->vectors(work.ordinals.As<Ordinal>(), first.fanouts);
  const int64_t width = all.size() / work.nodes.size();
  for (const Row* next = work.rows.data(); const auto& each : work.queries) {
    Array<float> rows(each->query.seeds.nodes.size() * width);
    for (float* to = rows.begin(); to != rows.end(); to += width)
      std::copy_n(&all[Index(*next++) * width], width, to);
    answers.push_back(OutputsOf(each->query, std::move(rows)));
  }
  return answers;
}

void Batcher::Compute(Work& work) const {
  const Query& first = work.queries[0]->query;
  std::vector<Array<float>> answers;
  Attempt(work.failure, first, [&] {
    answers = ComputeAnswers(work);
    if (first.reasons) ExplainAnswer(first, answers[0], OptionsOf(first).memory);
    if (!first.recommendations) return;
    std::vector<Recommendations*> asked;
    for (const auto& each : work.queries) asked.push_back(each->query.recommendations.get());
    SetParallelThreads(options_.threads);
    first.deployment->recommender().Answer(asked, answers);
  });
  answers.resize(work.queries.size());
  for (size_t i = 0; const auto& each : work.queries)
    each->done(std::move(answers[i++]), work.failure);
}

void Batcher::Run() {
  ConfigureCompute(options_.threads);
  for (;;) {
    Work work = pipeline_.Next();
    if (work.queries.empty()) return;
    ++batches_;
    queries_ += std::ssize(work.queries);
    const int64_t rows = work.neighborhood ? work.neighborhood->rows()
                         : work.batch      ? work.batch->blocks[0].num_destinations()
                                           : work.nodes.size() + work.examples.count;
    SetParallelThreads(
        static_cast<int>(std::clamp<int64_t>(rows / kRowsPerThread, 1, options_.threads)));
    Compute(work);
  }
}

}  // namespace mqgnn
