#include "common/base/memory_pool.h"
#include "trainer/parallel/strategies/full/layout.h"
#include "trainer/parallel/strategies/step_runner.h"
#include "trainer/parallel/strategies/strategy.h"

namespace mqgnn {
namespace {

int64_t RowsPerRank(const Job& job) { return CeilDiv(job.graph.info().nodes(), job.comm.size()); }

// A collective. The first piece's halo is all that nothing hides, so there are many. But a piece
// must keep a processor busy, and a layer that is not fused works on each piece's sources anew.
int AgreeOnPieces(const Job& job, const Model& model, const StrategySetup& setup) {
  constexpr int64_t kLargestMessage = int64_t{256} << 20;
  const int64_t rows = RowsPerRank(job);
  const int64_t least_rows = job.resources.gpu ? 65536 : 2048 * job.resources.threads;
  const bool alone = job.comm.size() == 1;
  const int64_t most = model.shapes()[0].summed ? 16 : alone ? 1 : 4;
  const int64_t width = std::max(model.spec().hidden, model.spec().features);
  const int64_t usual = std::max(std::clamp<int64_t>(rows / least_rows, 1, most),
                                 alone ? 1 : CeilDiv(rows * width * 4, kLargestMessage));
  const int64_t own = setup.strategy.pieces.value_or(setup.loading.queue_depth == 0 ? 1 : usual);
  return static_cast<int>(std::ranges::max(GatherValues(job.comm, own)));
}

// Links far outnumber their nodes, and the head has rows for each. So they are scored in batches
// that take about as much memory as the nodes' own rows.
std::vector<Targets> InBatches(const ModelSpec& spec, Seeds& seeds) {
  std::vector<Targets> batches;
  if (!spec.scores_links() || seeds.targets.empty()) {
    if (seeds.count > 0) batches.push_back(Targets::TakeFrom(seeds));
    return batches;
  }
  const int64_t at_once =
      CeilDiv(std::max<int64_t>(seeds.nodes.size() / 4, 1024), seeds.group) * seeds.group;
  for (const Range links : Chunks(seeds.count, at_once)) {
    Seeds some{.count = links.size(),
               .readout = SliceRows(seeds.readout, {2 * links.begin, 2 * links.end}),
               .targets = Array<float>::CopyOf(Within(seeds.targets, links)),
               .global_count = seeds.global_count,
               .group = seeds.group};
    if (!spec.link_relations.empty()) some.relations = SliceRows(seeds.relations, links);
    batches.push_back(Targets::TakeFrom(some));
  }
  return batches;
}

class FullBatch final : public Strategy {
 public:
  explicit FullBatch(const StrategySetup& setup)
      : job_(setup.job),
        stream_(job_.gradients().stream()),
        model_(setup.model),
        training_(setup.training),
        wire_(setup.loading.wire),
        first_step_(setup.steps.begin),
        step_(first_step_),
        steps_(training_.items(), setup.sampling.seed),
        pieces_(AgreeOnPieces(job_, model_, setup)),
        owners_(ChooseSubgraphs(setup, CeilDiv(RowsPerRank(job_), pieces_)), job_.comm.size()),
        runner_(model_, job_.gradients(), setup.mode) {
    ReleaseIdleMemory();
    if (model_.spec().scores_links()) {
      LayOutLinks(steps_.At(step_));
    } else {
      LayOut({});
      const bool nodes = model_.spec().head == Head::kNone;
      SetExamples(nodes ? MoveToOwners(job_.comm, owners_, training_).All()
                        : training_.Take(EveryItem(training_.items())),
                  nodes ? nullptr : &job_.comm);
    }
    ReleaseIdleMemory();
  }

  StepWork Step(std::span<const float> weights, StepOutput output) override {
    const Event asked = stream_.Record();
    const BatchPlan::Step step = steps_.At(step_);
    if (step_++ > first_step_ && model_.spec().scores_links()) LayOutLinks(step);
    StepWork work = runner_.Train(plan_, step.dropout_key, weights, output);
    work.batch_wait.begin = asked;
    work.traffic = work.traffic + std::exchange(unreported_, {});
    return work;
  }

  std::vector<float> LastRows(std::span<const float> weights,
                              std::span<const NodeId> nodes) override {
    Crossing top = PlanTop(nodes, RoutesOver(&job_.comm), false);
    MoveToDevice(stream_, top);
    return runner_.Infer(*plan_, top, Upload(stream_, weights));
  }

  void Finish() override {}

 private:
  RouteOptions RoutesOver(Communicator* comm) const {
    return {comm, &owners_, pieces_, [this](std::span<const NodeId> nodes, std::span<Row> rows) {
              for (size_t i = 0; i < nodes.size(); ++i)
                rows[i] = static_cast<Row>(owners_.PlaceOf(nodes[i]).row);
              return owners_.rows(job_.comm.rank());
            }};
  }

  void LayOut(const HiddenEdges& hidden) {
    stream_.Finish();  // Until then the last step holds the plan, and no stream can free it.
    plan_.reset();
    plan_ = LayOutNodes(job_, model_, owners_.NodesOf(job_.comm.rank()), RoutesOver(&job_.comm),
                        hidden, wire_);
    unreported_ = plan_->traffic;
    unreported_.loaded_rows = owners_.rows(job_.comm.rank());
  }

  // A step must not see the links that it predicts, so each has a graph of its own.
  void LayOutLinks(const BatchPlan::Step& step) {
    Seeds seeds = training_.Take(step);
    LayOut(seeds.hidden);
    SetExamples(std::move(seeds), &job_.comm);
  }

  // Without `comm`, every rank's seeds are its own nodes.
  void SetExamples(Seeds seeds, Communicator* comm) {
    Crossing top = PlanTop(seeds.nodes, RoutesOver(comm), true);
    plan_->top = std::move(top);
    plan_->examples = InBatches(model_.spec(), seeds);
    RequireRoom(job_, model_, *plan_);
    MoveToDevice(stream_, plan_->top);
    MoveToDevice(stream_, plan_->examples);
  }

  const Job& job_;
  Stream& stream_;
  const Model& model_;
  const Examples& training_;
  Precision wire_;
  int64_t first_step_;
  int64_t step_;
  BatchPlan steps_;  // An epoch has one, but for links.
  int pieces_;
  Owners owners_;
  std::shared_ptr<StepPlan> plan_;
  Traffic unreported_;
  StepRunner runner_;
};

}  // namespace

std::unique_ptr<Strategy> MakeFullBatch(const StrategySetup& setup) {
  return std::make_unique<FullBatch>(setup);
}

}  // namespace mqgnn
