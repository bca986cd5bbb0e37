#include "trainer/embed/embed_start.h"

#include "common/base/log.h"

namespace mqgnn {
namespace {

// A model holds all that a checkpoint does, and a killed job may have saved one later.
std::optional<EmbeddingFile> NewestCheckpoint(RunClaim& claim, RunFolder& folder,
                                              const RunState& fresh, const EmbedOptions& options) {
  std::optional<EmbeddingFile> file;
  std::optional<Path> found =
      folder.checkpoints().OpenNewest([&](const Path& path) { file.emplace(path); });
  const Path model = folder.location() / kModelFile;
  if (std::filesystem::exists(model) && !(found && std::filesystem::equivalent(*found, model))) {
    try {
      EmbeddingFile best(model);
      if (!file || best.state().run.step > file->state().run.step)
        std::tie(file, found) = std::pair(std::move(best), model);
    } catch (const LaterFormatError&) {
      throw;
    } catch (const InputError& error) {
      LogWarning("{}", error.what());
    }
  }
  if (found) {
    RunState saved = file->state().run;
    claim.Resume(*found, saved, fresh, "table");
  } else {
    folder.ResumeFromStart(options.run.overwrite);
  }
  return file;
}

constexpr std::string_view kNoDraw = "no --link-split";

std::string LinkSplitOf(const GraphInfo& graph) {
  const Transform* split = FindTransform(graph.transforms, kDrawnLinkSplit);
  if (split == nullptr) return std::string(kNoDraw);
  return Format("--link-split {} --seed {}", Join(split->values, ","), Join(split->names, ""));
}

}  // namespace

bool HoldsOutLearnedLinks(const RunState& run, const GraphInfo& graph) {
  const auto theirs = run.settings.find("link-split");
  const std::string ours = LinkSplitOf(graph);
  return theirs != run.settings.end() && ours != kNoDraw && theirs->second != ours;
}

EmbeddingState StartEmbedding(const Job& job, Embedding& embedding, const EmbedOptions& options,
                              RunClaim& claim) {
  EmbeddingState state{.spec = embedding.spec(),
                       .table = embedding.server().shard().layout(),
                       .slot_values = std::ssize(embedding.slots().values()),
                       .run = claim.FreshState(job),
                       .tower = InitialValues(embedding.tower().parameters,
                                              RandomKey::For(Purpose::kWeights, options.seed))};
  state.tower.resize(3 * state.tower.size());
  state.run.settings["link-split"] = LinkSplitOf(job.graph.info());
  std::optional<EmbeddingFile> file;
  if (RunFolder* folder = options.run.resume ? claim.Folder(job.comm) : nullptr)
    file = NewestCheckpoint(claim, *folder, state.run, options);
  const bool resumes = OnAnyRank(job.comm, file.has_value());
  if (!resumes && job.comm.rank() == 0 && !options.run.init_from.empty())
    file.emplace(ModelFileOf(options.run.init_from, true));
  if (!OnAnyRank(job.comm, file.has_value())) return state;

  EmbeddingState saved = ShareState(job.comm, file);
  if (saved.spec.dim != state.spec.dim || saved.spec.own_context != state.spec.own_context) {
    throw InputError("{} was made with --dim {} and --context {}; pass those",
                     options.run.init_from, saved.spec.dim,
                     saved.spec.own_context ? "own" : "shared");
  }
  const int64_t fresh = embedding.Load(saved, file ? &*file : nullptr);
  if (resumes) {
    saved.run.settings = state.run.settings;
    return saved;
  }
  if (fresh == state.table.keys)
    throw InputError("the dataset has no id in common with that of {}", options.run.init_from);
  if (!options.run.no_eval && HoldsOutLearnedLinks(saved.run, job.graph.info())) {
    throw InputError(
        "{} was trained on links that this dataset holds out; partition it with {}, or pass "
        "--no-eval",
        options.run.init_from, saved.run.settings["link-split"]);
  }
  LogInfo("took {} from {}, and {} start afresh", FormatCount(state.table.keys - fresh, "row"),
          options.run.init_from, FormatCount(fresh));
  if (const int64_t gone = saved.table.keys - (state.table.keys - fresh); gone > 0)
    LogWarning("left out {} of that run, whose nodes or slot values this dataset lacks",
               FormatCount(gone, "row"));

  if (saved.spec == state.spec && saved.tower.size() == state.tower.size()) {
    std::copy_n(saved.tower.begin(), embedding.tower_size(), state.tower.begin());
  } else if (!state.tower.empty()) {
    LogWarning("that run has another tower, so this one's weights start afresh");
  }
  return state;
}

}  // namespace mqgnn
