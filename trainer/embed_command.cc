#include "common/base/log.h"
#include "trainer/command.h"
#include "trainer/engine/run_claim.h"
#include "trainer/ops/runtime.h"
#include "trainer/strategies/embedding/embed_run.h"

namespace mqgnn {
namespace {

void LogEmbedResult(const EmbedSummary& summary, const EmbedOptions& embed,
                    const RunFolder& folder) {
  if (summary.stopped_early)
    LogInfo("stopped early: no better model in {}", FormatCount(embed.patience, "validation"));
  const std::string verdict = summary.outcome.Verdict();
  if (!verdict.empty()) LogWarning("{}", verdict);
  if (summary.test)
    LogInfo("test recall@{0} {1:.4f}, ndcg@{0} {2:.4f}", summary.metric.k, summary.test->recall,
            summary.test->ndcg);
  LogInfo("{}model of step {} saved in {}; `mqgnn predict --embeddings` exports its vectors",
          summary.outcome.Describe(), summary.best_step, folder.location().string());
}

class EmbedCommand final : public Command {
 public:
  const JobOptions* Parse(const Arguments& arguments, bool silent) override {
    embed_.Declare(options_);
    if (!options_.Parse(arguments, silent)) return nullptr;
    inherits_ = embed_.resume;
    if (!inherits_) embed_.Resolve(options_);
    claim_.emplace(embed_.job, embed_.output, embed_.overwrite, embed_.resume, silent);
    signals_.emplace();
    return &embed_.job;
  }

  std::string Run(Communicator& comm) override {
    if (inherits_) {
      claim_->InheritSettings(comm, embed_.SharedSettings(), options_);
      embed_.Resolve(options_);
    }
    RequireSameSettings(comm, embed_.SharedSettings());
    Job job = OpenJob(comm, embed_.job);
    ConfigureCompute(job.resources.threads);
    RunFolder* folder = nullptr;
    const auto claim = [&] { return folder = claim_->Folder(comm, options_); };
    const std::optional<EmbedSummary> summary = Embed(job, embed_, claim, *signals_);
    if (!summary) SignalWatch::Terminate();
    // A finished run keeps the figures of the job that took its last steps.
    if (folder != nullptr && (summary->timed_steps > 0 || !folder->finished()))
      folder->WriteSummary(summary->ToJson(true));
    if (folder != nullptr) LogEmbedResult(*summary, embed_, *folder);
    return options_.json() ? summary->ToJson(false) : "";
  }

 private:
  EmbedOptions embed_;
  bool inherits_ = false;  // Whether the options are complete only with those of the run.
  std::optional<RunClaim> claim_;
  std::optional<SignalWatch> signals_;
  Options options_{"embed", "Learn a vector for each node from walks, without labels or features.",
                   "  mqgnn embed dataset -o run --method node2vec --q 0.5 --dim 128\n"
                   "  mqgnn embed shop -o run --metapath u2i-i2u --model sage --table-memory 8G\n"
                   "  mpirun -np 4 --bind-to none mqgnn embed shop -o run --method lightgcn"};
};

}  // namespace

std::unique_ptr<Command> MakeEmbedCommand() { return std::make_unique<EmbedCommand>(); }

}  // namespace mqgnn
