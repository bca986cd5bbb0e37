#include <fstream>

#include "tests/support/test_graph.h"
#include "trainer/run/early_stopping.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {
namespace {

TEST(EarlyStopping, CountsEvaluationsSinceTheBestAndBreaksTiesByLoss) {
  EarlyStopping stopping(2);
  EXPECT_TRUE(stopping.Observe({0.5, 1.0}));
  EXPECT_FALSE(stopping.Observe({0.4, 0.1}));
  EXPECT_TRUE(stopping.Observe({0.5, 0.9}));
  EXPECT_FALSE(stopping.Observe({0.5, 0.9}));
  EXPECT_FALSE(stopping.exhausted());
  EXPECT_FALSE(stopping.Observe({0.3, 2.0}));
  EXPECT_TRUE(stopping.exhausted());
}

TEST(ModelFile, ReadsBackAndNoFlippedByteChangesItUnnoticed) {
  const TemporaryFolder folder;
  const Path file = folder.path() / "model.safetensors";
  TrainedModel model{.spec = {"gcn", 2, 3, 4, 2}, .label_names = {"no", "sí"}};
  model.weights = model.spec.InitialWeights(RandomKey{1});
  SaveModel(model, file);
  EXPECT_EQ(LoadModel(file).weights, model.weights);
  const std::string whole(MappedFile(file).text());
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 1;
    std::ofstream(file, std::ios::binary) << damaged;
    try {
      const TrainedModel loaded = LoadModel(file);
      EXPECT_EQ(loaded.weights, model.weights) << at;
      EXPECT_EQ(loaded.label_names, model.label_names) << at;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr(file.string()));
    }
  }
}

Checkpoint SmallCheckpoint(int64_t step) {
  Checkpoint checkpoint{.spec = {"gcn", 2, 3, 2, 2},
                        .dataset = "abc",
                        .settings = {{"seed", "4"}},
                        .step = step,
                        .best_step = 3,
                        .stopping = {Score{0.1, 1.0 / 3}, 2},
                        .sync = {2, 8, 3},
                        .metrics_bytes = 99};
  checkpoint.weights = RandomValues(14, 1);
  checkpoint.moments = RandomValues(28, 2);
  checkpoint.best_weights = RandomValues(14, 3);
  return checkpoint;
}

TEST(Checkpoint, ReadsBackAndNoFlippedByteOrCutChangesItUnnoticed) {
  const std::string whole = EncodeCheckpoint(SmallCheckpoint(5));
  const Checkpoint loaded = DecodeCheckpoint(whole, "file");
  EXPECT_EQ(loaded.moments, RandomValues(28, 2));
  EXPECT_EQ(loaded.best_weights, RandomValues(14, 3));
  EXPECT_EQ(loaded.stopping.best->loss, 1.0 / 3);
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THROW(DecodeCheckpoint(whole.substr(0, at), "file"), InputError) << at;
    std::string damaged = whole;
    damaged[at] ^= 1;
    try {
      EXPECT_EQ(EncodeCheckpoint(DecodeCheckpoint(damaged, "file")), whole) << at;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::StartsWith("file "));
    }
  }
}

TEST(CheckpointFolder, KeepsTheLastTwoAndOtherFilesButNoDraft) {
  const TemporaryFolder run;
  const Path folder = run.path() / "checkpoints";
  MakeFolders(folder / ".step-000000002.safetensors.partial");
  std::ofstream(folder / "step-1.safetensors").put('x');
  for (const int64_t step : {9, 10, 1'000'000'000})
    CheckpointFolder(run.path()).Save(SmallCheckpoint(step));
  std::vector<std::string> names;
  for (const Path& file : std::filesystem::directory_iterator(folder))
    names.push_back(file.filename());
  EXPECT_THAT(names,
              testing::UnorderedElementsAre("step-1.safetensors", "step-000000010.safetensors",
                                            "step-1000000000.safetensors"));
  EXPECT_EQ(CheckpointFolder(run.path()).Newest()->checkpoint.step, 1'000'000'000);
}

TEST(RunFolder, TwoJobsCannotWriteOne) {
  const TemporaryFolder folder;
  const RunFolder first(folder.path(), false, "");
  EXPECT_THAT([&] { RunFolder(folder.path(), false, ""); }, FailsWith<InputError>("another job"));
}

}  // namespace
}  // namespace mqgnn
