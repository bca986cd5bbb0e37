#include "trainer/embed/walk_batches.h"

#include "common/base/log.h"
#include "common/graph/scan.h"

namespace mqgnn {
namespace {

std::vector<Metapath> PathsFor(const GraphInfo& graph, const EmbedOptions& options) {
  if (!options.follows_metapaths()) return {AnyPath(graph)};
  return ParseMetapaths(graph, options.metapath);
}

WalkRules RulesFor(const GraphInfo& walked, const EmbedOptions& options) {
  const double most = std::max({1 / options.p, 1.0, 1 / options.q});
  const bool by_weight = walked.weighted && !options.ignore_weights;
  return {.length = static_cast<int32_t>(options.length),
          .by_weight = by_weight,
          .back = static_cast<float>(1 / options.p / most),
          .near = static_cast<float>(1 / most),
          .far = static_cast<float>(1 / options.q / most),
          .shortcuts =
              (options.p != 1 || options.q != 1) && !by_weight && walked.edge_types.size() <= 1};
}

// What the sampler may take, after each place's terms and gradient.
int64_t MemoryForInputs(const Job& job, const Embedding& embedding, const EmbedOptions& options,
                        int64_t memory) {
  const int64_t walks = CeilDiv(options.batch_size, job.comm.size()) + options.group();
  const int64_t needed =
      walks * options.length *
      (128 + 4 * (embedding.spec().width() + 4 * options.window + options.negatives));
  if (needed < memory) return memory - needed;
  throw InputError(
      "a step needs over {} bytes, and {} are available to it on this rank; lower --batch-size, "
      "--walk-length or --dim, or raise --{}memory",
      FormatCount(needed), FormatCount(memory), job.resources.gpu ? "device-" : "");
}

}  // namespace

WalkBatches::WalkBatches(const Job& job, const Embedding& embedding, const EmbedOptions& options,
                         int64_t memory)
    : options_(options),
      graph_(embedding.walked()),
      rank_(job.comm.rank()),
      ranks_(job.comm.size()),
      plan_(PathsFor(job.graph.info(), options), embedding.by_ordinal(),
            {options.walks, options.batch_size, options.seed}),
      rules_(RulesFor(graph_.graph().info(), options)),
      sampler_(embedding.spec(), embedding.graph(), embedding.slots().On(job.gradients().stream()),
               {options.fanout, MemoryForInputs(job, embedding, options, memory), true}) {
  if (rules_.by_weight) RequireUsableWeights(graph_.graph());
  if (const int64_t groups = std::max<int64_t>(1, plan_.WalksOf(0) / options.group());
      groups < ranks_) {
    LogWarning("a step has {} of {} walks, so only that many ranks compute; raise --batch-size",
               FormatCount(groups, "group"), options.group());
  }
}

Range WalkBatches::OwnWalks(int64_t walks) const {
  const int64_t groups = std::max<int64_t>(1, walks / options_.group());
  const auto first_of = [&](int64_t group) {
    return group < groups ? group * options_.group() : walks;
  };
  const Range own = EvenShare(groups, ranks_, rank_);
  return {first_of(own.begin), first_of(own.end)};
}

WalkBatch WalkBatches::Sample(Executor& executor, int64_t step) const {
  const Range own = OwnWalks(plan_.WalksOf(step));
  const int64_t length = options_.length;
  WalkBatch batch{
      .layout = {own.size(), options_.group(), length, options_.window, options_.negatives}};
  if (own.size() == 0) return batch;

  // A tower must not see the edge of any rank's pair, so it takes all walks to learn them.
  const bool hides = !options_.fanout.empty();
  const Range taken = hides ? Range{0, plan_.WalksOf(step)} : own;
  const Walks walks = graph_.Walk(executor, rules_, plan_.types(), plan_.Starts(step, taken));
  KeyIndex hidden(executor);
  if (hides) {
    Array<Key> pairs = executor.Take<Key>(walks.nodes.size() * options_.window);
    executor.Each(walks.nodes.size(),
                  ListPairs{walks.nodes.data(), length, options_.window, pairs.data()});
    hidden.Insert(executor, pairs);
  }

  const int64_t first = (own.begin - taken.begin) * length;
  const int64_t places = own.size() * length;
  batch.inputs =
      sampler_.Sample(executor, walks.nodes.span().subspan(first, places),
                      RandomKey::For(Purpose::kSampling, options_.seed).With(step), hidden.table());
  batch.merging = executor.Transposed(executor.Selection(batch.inputs.rows, batch.inputs.vectors));
  if (options_.popularity > 0) {
    batch.offsets = executor.Take<float>(places);
    executor.Each(places,
                  PopularityOffsets{walks.degrees.data() + first,
                                    static_cast<float>(options_.popularity), batch.offsets.data()});
  }
  return batch;
}

}  // namespace mqgnn
