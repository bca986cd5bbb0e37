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

TEST(RunFolder, TwoJobsCannotWriteOne) {
  const TemporaryFolder folder;
  const RunFolder first(folder.path(), false, "");
  EXPECT_THAT([&] { RunFolder(folder.path(), false, ""); }, FailsWith<InputError>("another job"));
}

}  // namespace
}  // namespace mqgnn
