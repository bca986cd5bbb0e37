#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support/test_graph.h"
#include "trainer/run/checkpoint.h"
#include "trainer/run/model_file.h"
#include "trainer/run/outcome.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {
namespace {

TEST(Outcome, ATinyLeadOnManyExamplesIsWarnedOf) {
  const auto verdict = [](const char* metric, double model, double baseline) {
    return Outcome{.metric = metric, .test = {model, baseline, 10'000'000}}.Verdict();
  };
  EXPECT_THAT(verdict("accuracy", 0.1474, 0.1426), testing::HasSubstr("the baseline by much"));
  EXPECT_THAT(verdict("rmse", 9.95, 10), testing::HasSubstr("the baseline by much"));
  EXPECT_EQ(verdict("accuracy", 0.995, 0.99), "");
  EXPECT_EQ(verdict("recall@20", 0.006, 0.002), "");
  EXPECT_EQ(verdict("rmse", 9.8, 10), "");
}

TEST(EarlyStopping, CountsEvaluationsSinceTheBestAndBreaksTiesByLoss) {
  EarlyStopping stopping;
  EXPECT_TRUE(stopping.Observe({0.5, 1.0}));
  EXPECT_FALSE(stopping.Observe({0.4, 0.1}));
  EXPECT_TRUE(stopping.Observe({0.5, 0.9}));
  EXPECT_FALSE(stopping.Observe({0.5, 0.9}));
  EXPECT_EQ(stopping.since_best, 1);
  EXPECT_FALSE(stopping.Observe({0.3, 2.0}));
  EXPECT_EQ(stopping.since_best, 2);
}

TEST(EarlyStopping, GoesOnOnlyForGainsThatAddUpToAClearOne) {
  EarlyStopping stopping;
  stopping.Observe({0.8, 1});
  for (const double metric : {0.8003, 0.8006}) EXPECT_TRUE(stopping.Observe({metric, 0.999}));
  EXPECT_EQ(stopping.since_best, 2);
  stopping = RunState::FromJson(RunState{.stopping = stopping}.ToJson()).stopping;
  EXPECT_TRUE(stopping.Observe({0.8009, 1}));
  EXPECT_EQ(stopping.since_best, 0);
  EXPECT_TRUE(stopping.Observe({0.8009, 0.995}));
  EXPECT_TRUE(stopping.Observe({0.8009, 0.985}));
  EXPECT_EQ(stopping.since_best, 0);
}

TEST(ModelFile, ReadsBackAndNoFlippedByteChangesItUnnoticed) {
  const TemporaryFolder folder;
  const Path file = folder.path() / "model.safetensors";
  TrainedModel model{.spec = {"gcn", 2, 3, 4, 2}, .label_names = {"no", "sí"}};
  model.weights = model.spec.InitialWeights(RandomKey{1});
  TensorWriter writer = BeginModel(model, file);
  writer.Append(model.weights);
  writer.Finish();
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

void WriteSmallCheckpoint(int64_t step, const Path& file) {
  const Checkpoint checkpoint{
      .run = {"abc", {{"seed", "4"}}, step, 3, {Score{0.1, 1.0 / 3}, 2}, 99},
      .spec = {"gcn", 2, 3, 2, 2},
      .sync = {2, 8, 3}};
  TensorWriter writer = checkpoint.Begin(file);
  writer.Append(RandomValues(56, 1));
  writer.Finish();
}

TEST(Checkpoint, ReadsBackAndNoFlippedByteOrCutGoesUnnoticed) {
  const TemporaryFolder folder;
  const Path file = folder.path() / "file";
  WriteSmallCheckpoint(5, file);
  Checkpoint loaded;
  std::vector<float> values(56);
  loaded.Open(file).Read(0, std::span(values));
  EXPECT_EQ(values, RandomValues(56, 1));
  EXPECT_EQ(loaded.run.stopping.best->loss, 1.0 / 3);
  const std::string whole(MappedFile(file).text());
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    for (const std::string& damaged : {whole.substr(0, at), flipped}) {
      std::ofstream(file, std::ios::binary) << damaged;
      EXPECT_THAT([&] { loaded.Open(file); }, FailsWith<InputError>(file.string())) << at;
    }
  }
}

TEST(CheckpointFolder, KeepsTheLastTwoAndOtherFilesButNoDraft) {
  const TemporaryFolder run;
  const Path folder = run.path() / "checkpoints";
  MakeFolders(folder / ".step-000000002.safetensors.partial");
  std::ofstream(folder / "step-1.safetensors").put('x');
  for (const int64_t step : {9, 10, 1'000'000'000})
    CheckpointFolder(run.path()).Save(step, std::bind_front(WriteSmallCheckpoint, step));
  std::vector<std::string> names;
  for (const Path& file : std::filesystem::directory_iterator(folder))
    names.push_back(file.filename());
  EXPECT_THAT(names,
              testing::UnorderedElementsAre("step-1.safetensors", "step-000000010.safetensors",
                                            "step-1000000000.safetensors"));
  Checkpoint newest;
  CheckpointFolder(run.path()).OpenNewest([&](const Path& file) { newest.Open(file); });
  EXPECT_EQ(newest.run.step, 1'000'000'000);
}

TEST(RunFolder, TwoJobsCannotWriteOne) {
  const TemporaryFolder folder;
  const RunFolder first(folder.path(), false, "");
  EXPECT_THAT([&] { RunFolder(folder.path(), false, ""); }, FailsWith<InputError>("another job"));
}

}  // namespace
}  // namespace mqgnn
