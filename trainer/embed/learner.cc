#include "trainer/embed/learner.h"

namespace mqgnn {

Learner::Learner(const Job& job, Embedding& embedding, const EmbedOptions& options,
                 std::span<const float> tower, int64_t steps_done)
    : options_(options),
      spec_(embedding.spec()),
      comm_(job.gradients()),
      stream_(comm_.stream()),
      table_(embedding.server().shard()),
      optimizer_({.learning_rate = options.tower_rate}),
      tower_{Upload(stream_, tower.first(tower.size() / 3)),
             Upload(stream_, tower.subspan(tower.size() / 3)), steps_done},
      gradients_(stream_.device().Allocate<float>(2 * tower_.weights.size())),
      encoder_(spec_, embedding.tower(), tower_.weights,
               gradients_.span().first(tower_.weights.size())),
      for_sums_(stream_),
      for_step_(stream_) {}

Array<float> Learner::VectorGradient(Executor& executor, const WalkBatch& batch,
                                     const float* vectors, float* sums) const {
  const PairLayout& layout = batch.layout;
  const int64_t places = layout.walks * layout.length;
  const PairLoss loss = options_.loss;
  Array<float> slopes = executor.Take<float>(places * layout.room());
  Array<float> by_place = executor.Take<float>(2 * places);
  Array<float> spare =
      executor.Take<float>(loss == PairLoss::kHinge ? 2 * layout.window * places : 0);
  const PairTerms terms{layout,
                        {vectors, spec_.width(), batch.inputs.rows.data()},
                        spec_.dim,
                        spec_.width() - spec_.dim,
                        static_cast<float>(1 / options_.temperature),
                        slopes.data()};
  executor.EachRow(places, ScorePairs{terms, loss, static_cast<float>(options_.margin),
                                      batch.offsets.data(), by_place.data(), spare.data()});
  executor.EachRow(2, SumPairs{by_place.data(), places, sums});
  if (places == 0) return {};
  Array<float> gradient = executor.Take<float>(places * spec_.width());
  executor.EachRow(places, PairGradients{terms, gradient.data()});
  return executor.Multiply(batch.merging, gradient.data(), spec_.width());
}

void Learner::Step(Executor& executor, const std::shared_ptr<WalkBatch>& batch, float* sums) {
  const int64_t width = spec_.width();
  const float* vectors = encoder_.Forward(
      executor, {batch, &batch->inputs},
      batch->plan.Pull(executor, comm_, table_.Weights(executor, batch->table_rows), width));
  Array<float> gradient =
      encoder_.Backward(executor, VectorGradient(executor, *batch, vectors, sums));
  gradient = batch->plan.Push(executor, comm_, std::move(gradient), width);
  table_.Update(
      executor, batch->table_rows, gradient.data(),
      {static_cast<float>(options_.learning_rate), static_cast<float>(options_.weight_decay)});
  if (gradients_.empty()) return;
  const std::span<float> own = gradients_.span().first(tower_.weights.size());
  const std::span<float> all = comm_.size() > 1 ? gradients_.span().last(own.size()) : own;
  if (comm_.size() > 1) comm_.AllReduce(own, all).get();
  optimizer_.Update(stream_, tower_, all, 1);
}

std::vector<PairSums> Learner::Train(const WalkPass& pass) {
  for_sums_.Reset();
  Array<PairSums> sums = for_sums_.Take<PairSums>(std::ssize(pass.steps));
  // A launch into a full queue blocks, and one of NCCL's could then not be aborted.
  std::vector<Event> ahead(StepsAhead(stream_) + 1);
  for (int64_t i = 0; i < sums.size(); ++i) {
    Event& done = ahead[i % ahead.size()];
    if (done) done->Await();
    for_step_.Reset();
    Step(for_step_, pass.steps[i].batch, reinterpret_cast<float*>(sums.data() + i));
    done = stream_.Record();
  }
  std::vector<PairSums> own = Download<PairSums>(stream_, sums);
  comm_.Check();
  return own;
}

std::vector<float> Learner::Tower() const {
  std::vector<float> all = Download<float>(stream_, tower_.weights);
  std::ranges::copy(Download<float>(stream_, tower_.moments), std::back_inserter(all));
  return all;
}

}  // namespace mqgnn
