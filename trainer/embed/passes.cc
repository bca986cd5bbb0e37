#include "trainer/embed/passes.h"

#include "common/base/log.h"
#include "common/base/parallel.h"
#include "common/comm/staged_communicator.h"
#include "trainer/data/step_work.h"

namespace mqgnn {
namespace {

// A table that stays in place needs no long passes, and the first one is waited for.
constexpr double kResidentSteps = 16;
// These mostly wait for servers.
constexpr int64_t kRemoteWorkers = 16;

// A GPU's own kernels sample, so there the preparing thread only queues them.
int64_t CountWorkers(const Job& job) {
  if (job.resources.gpu) return 0;
  return job.graph.all_mapped() ? job.resources.threads : kRemoteWorkers;
}

}  // namespace

Passes::Passes(const Setup& setup)
    : setup_(setup),
      table_(setup.server.shard()),
      lane_(setup.job.comm.NewLane()),
      staged_(setup.preparing.on_gpu() ? MakeStagedCommunicator(*lane_, setup.preparing) : nullptr),
      planned_(setup.steps.begin),
      sent_keys_(lane_->size()) {
  if (const int64_t workers = CountWorkers(setup.job)) {
    const auto sample = [this](int64_t step) {
      SetParallelThreads(1);
      Executor host(HostStream());
      return std::make_shared<WalkBatch>(setup_.batches.Sample(host, setup_.steps.begin + step));
    };
    sampled_.emplace(PipelineOptions{setup.steps.size(), workers + 1, workers}, sample,
                     [](auto&) {});
  }
  thread_ = std::jthread([this] {
    SetParallelThreads(1);
    for (int64_t ticket = 0; auto order = orders_.Pop(ticket); ++ticket) (*order)();
  });
}

Passes::~Passes() {
  orders_.Close();
  if (coming_.valid()) lane_->Abandon();
}

Passes::Planned Passes::Plan() {
  if (idle_.empty()) idle_.push_back(std::make_unique<Executor>(setup_.preparing));
  WalkPass::Step step{.memory = std::move(idle_.back())};
  idle_.pop_back();
  step.memory->Reset();
  step.batch = sampled_
                   ? sampled_->Next()
                   : std::make_shared<WalkBatch>(setup_.batches.Sample(*step.memory, planned_));
  ++planned_;
  KeyPlan& plan = step.batch->plan =
      KeyPlan(*step.memory, staged_ ? *staged_ : *lane_, *lane_, setup_.server.routes(),
              std::move(step.batch->inputs.keys));
  return {std::move(step), plan.TakeOwned()};
}

// The most on any rank.
Passes::Fill Passes::FillOf(int64_t steps, int64_t bytes) {
  const auto share = [](int64_t used, int64_t limit) {
    return static_cast<double>(used) / static_cast<double>(std::max<int64_t>(limit, 1));
  };
  Fill most{std::max({share(table_.admitted(), table_.pass_keys()),
                      share(bytes, std::min(setup_.memory, table_.plan_bytes())),
                      table_.resident() ? static_cast<double>(steps) / (kResidentSteps + 1) : 0}),
            table_.admitted()};
  for (const Fill& other : lane_->size() > 1 ? GatherValues(*lane_, most) : std::vector<Fill>())
    most = {std::max(most.load, other.load), std::max(most.keys, other.keys)};
  return most;
}

WalkPass Passes::Make(int64_t until) {
  WalkPass pass{.began = SteadySeconds()};
  table_.OpenPass();
  const int64_t remaining = until - planned_ + (spare_ ? 1 : 0);
  const int64_t wanted =
      std::min(remaining, setup_.options.pass_steps.value_or(smoothing_.StepsOfNext(remaining)));
  Fill fill{};
  int64_t keys = 0;
  for (int64_t bytes = 0; std::ssize(pass.steps) < wanted && fill.load <= 1;) {
    if (!spare_) spare_ = Plan();
    auto& [batch, memory] = spare_->step;
    batch->table_rows = table_.Admit(*memory, spare_->owned);
    bytes += std::max(batch->bytes(), memory->device_bytes());
    const Fill with_it = FillOf(std::ssize(pass.steps) + 1, bytes);
    if (with_it.load > 1 && !pass.steps.empty()) break;
    fill = with_it;
    keys = table_.admitted();
    batch->plan.CountSent(sent_keys_);
    pass.steps.push_back(std::move(spare_->step));
    spare_.reset();
  }
  if (const std::optional<int64_t> limit = setup_.options.table.pass_keys;
      limit && fill.keys > *limit) {
    throw InputError(
        "one step needs {} of a rank, and --pass-keys is {}; raise it, or lower --batch-size",
        FormatCount(fill.keys, "row"), FormatCount(*limit));
  }
  if (keys > table_.pass_keys() && !std::exchange(warned_, true)) {
    LogWarning(
        "one step needs {} of a rank, and the table's budget has room for {}; the rest counts as "
        "the "
        "step's own memory, so raise the budget or lower --batch-size",
        FormatCount(keys, "row"), FormatCount(table_.pass_keys()));
  }
  smoothing_.Observe(std::ssize(pass.steps), fill.load);
  pass.keys = fill.keys;
  table_.LoadPass(keys);
  setup_.preparing.Finish();
  pass.ready = SteadySeconds();
  return pass;
}

void Passes::Prepare(int64_t until, WalkPass done) {
  for (WalkPass::Step& step : done.steps) idle_.push_back(std::move(step.memory));
  std::packaged_task<WalkPass()> order([this, until] { return Make(until); });
  coming_ = order.get_future();
  orders_.Push(ordered_++, std::move(order));
}

void Passes::Wait() {
  if (coming_.valid()) ready_ = coming_.get();
}

WalkPass Passes::Begin() {
  Wait();
  table_.BeginPass();
  return *std::exchange(ready_, std::nullopt);
}

}  // namespace mqgnn
