#include "trainer/strategies/embedding/embed_start.h"

#include "common/base/log.h"
#include "trainer/run/resuming.h"
#include "trainer/run/tensor_file.h"

namespace mqgnn {
namespace {

void RequireResumable(const Path& file, const EmbeddingState& saved, const EmbeddingState& fresh,
                      const EmbedOptions& options) {
  RequireSameDataset(file, saved.dataset, fresh.dataset, "table");
  // The method first, since other settings follow from it.
  std::vector<std::pair<std::string, std::string>> settings(saved.settings.begin(),
                                                            saved.settings.end());
  std::ranges::stable_partition(settings, [](const auto& each) { return each.first == "method"; });
  for (const auto& [name, before] : settings) {
    const auto now = fresh.settings.find(name);
    if (now == fresh.settings.end() || now->second == before) continue;
    if (options.FixedSettings().contains(name)) {
      throw InputError(R"({} was made with --{} "{}"; pass that, or use --init-from)",
                       file.string(), name, before);
    }
  }
  LogResuming(file, saved.step, saved.settings, fresh.settings);
}

// A model holds all that a checkpoint does, and a killed job may have saved one later.
std::optional<EmbeddingFile> NewestCheckpoint(RunFolder& folder, const EmbeddingState& fresh,
                                              const EmbedOptions& options) {
  std::optional<EmbeddingFile> file;
  std::optional<Path> found =
      folder.checkpoints().OpenNewest([&](const Path& path) { file.emplace(path); });
  const Path model = folder.location() / kModelFile;
  if (std::filesystem::exists(model) && !(found && std::filesystem::equivalent(*found, model))) {
    try {
      EmbeddingFile best(model);
      if (!file || best.state().step > file->state().step)
        std::tie(file, found) = std::pair(std::move(best), model);
    } catch (const LaterFormatError&) {
      throw;
    } catch (const InputError& error) {
      LogWarning("{}", error.what());
    }
  }
  if (found) {
    RequireResumable(*found, file->state(), fresh, options);
    folder.ContinueFrom(file->state().step, file->state().metrics_bytes);
  } else {
    folder.ResumeFromStart(options.overwrite);
  }
  return file;
}

}  // namespace

EmbeddingState ShareState(Communicator& comm, const std::optional<EmbeddingFile>& file) {
  return EmbeddingState::Decode(BroadcastString(comm, file ? file->state().Encode() : ""));
}

EmbeddingState StartEmbedding(const Job& job, Embedding& embedding, const EmbedOptions& options,
                              RunFolder* folder) {
  EmbeddingState state{.spec = embedding.spec(),
                       .table = embedding.server().shard().layout(),
                       .slot_values = std::ssize(embedding.slots().values()),
                       .dataset = job.graph.info().identity(),
                       .settings = options.SharedSettings(),
                       .tower = InitialValues(embedding.tower().parameters,
                                              RandomKey::For(Purpose::kWeights, options.seed))};
  state.tower.resize(3 * state.tower.size());
  if (const Transform* split = FindTransform(job.graph.info().transforms, kDrawnLinkSplit))
    state.settings["link-split"] =
        Format("--link-split {} --seed {}", Join(split->values, ","), Join(split->names, ""));
  std::optional<EmbeddingFile> file;
  if (folder != nullptr) file = NewestCheckpoint(*folder, state, options);
  const bool resumes = GatherValues(job.comm, int{file.has_value()})[0] != 0;
  if (!resumes && job.comm.rank() == 0 && !options.init_from.empty())
    file.emplace(ModelFileOf(options.init_from, true));
  if (GatherValues(job.comm, int{file.has_value()})[0] == 0) return state;

  EmbeddingState saved = ShareState(job.comm, file);
  if (saved.spec.dim != state.spec.dim || saved.spec.own_context != state.spec.own_context) {
    throw InputError("{} was made with --dim {} and --context {}; pass those", options.init_from,
                     saved.spec.dim, saved.spec.own_context ? "own" : "shared");
  }
  const int64_t fresh = embedding.Load(saved, file ? &*file : nullptr);
  if (resumes) {
    saved.settings = state.settings;
    return saved;
  }
  if (fresh == state.table.keys)
    throw InputError("the dataset has no id in common with that of {}", options.init_from);
  if (const auto theirs = saved.settings.find("link-split"),
      ours = state.settings.find("link-split");
      !options.no_eval && theirs != saved.settings.end() && ours != state.settings.end() &&
      theirs->second != ours->second) {
    throw InputError(
        "{} was trained on links that this dataset holds out; partition it with {}, or pass "
        "--no-eval",
        options.init_from, theirs->second);
  }
  LogInfo("took {} from {}, and {} start afresh", FormatCount(state.table.keys - fresh, "row"),
          options.init_from, FormatCount(fresh));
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
