#include <nlohmann/json.hpp>

#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/staged_output.h"
#include "partition/commands.h"
#include "partition/input_graph.h"
#include "partition/synthetic_graph.h"

namespace mqgnn {

namespace {

// Takes from a named shape whatever the user did not set.
void TakeShape(const SyntheticShape& named, const Options& options, SyntheticShape& shape) {
  if (!options.Given("nodes")) shape.nodes = named.nodes;
  if (!options.Given("degree")) shape.degree = named.degree;
  if (!options.Given("features")) shape.features = named.features;
  if (!options.Given("classes")) shape.classes = named.classes;
  if (!options.Given("train-share")) shape.train_share = named.train_share;
  shape.hard = named.hard;
}

}  // namespace

int RunGenerate(const Arguments& arguments) {
  SyntheticShape shape;
  std::string folder;
  bool overwrite = false;
  std::string shape_name = "plain";
  std::vector<std::string> shape_names = {shape_name};
  for (const auto& [name, named] : NamedShapes()) shape_names.push_back(name);
  Options options("generate", "Write a random graph with communities, as input for `partition`.",
                  "  mqgnn generate -o arrays --nodes 100000\n"
                  "  mqgnn generate -o arrays --shape products-like --nodes 6000000");
  options.Text("-o,--output", "DIR", folder, "The folder of .npy arrays to write").required = true;
  options.Choice("--shape", shape_name, shape_names,
                 "A benchmark's graph, which sets the defaults of the next five");
  options.Integer("--nodes", shape.nodes, 1, kMaxVertices, "How many nodes");
  options.Integer("--degree", shape.degree, 0, 100'000, "Mean neighbours per node");
  options.Integer("--features", shape.features, 1, 100'000, "Features per node");
  options.Integer("--classes", shape.classes, 2, 100'000, "How many classes");
  options.Number("--train-share", shape.train_share, 0, 1,
                 "The share of training nodes; the rest is halved into valid and test");
  options.Integer("--seed", shape.seed, 0, kLargestInteger, "The same seed gives the same graph");
  options.Flag("--overwrite", overwrite, "Replace a generated graph that is already there");
  if (!options.Parse(arguments)) return 0;
  if (NamedShapes().contains(shape_name)) TakeShape(NamedShapes().at(shape_name), options, shape);

  constexpr const char* kSettingsFile = "generated.toml";
  const auto check_output = [&] {
    const bool generated = std::filesystem::exists(Path(folder) / kSettingsFile);
    CheckOutputFolder(folder, overwrite, generated, "a generated graph");
    CheckHoldsOnly(folder, {kSettingsFile, "edge_index.npy", "features.npy", "labels.npy",
                            "train_idx.npy", "valid_idx.npy", "test_idx.npy"});
  };
  check_output();
  StagedOutput output(folder);
  WriteSyntheticGraph(shape, output.path());
  WriteFileAtomically(output.path() / kSettingsFile, options.ToToml());
  check_output();
  output.Commit();
  LogInfo("wrote {} with {} and {}", folder, FormatCount(shape.nodes, "node"),
          FormatCount(shape.edges(), "edge"));
  if (options.json()) {
    PrintLine(nlohmann::ordered_json{{"nodes", shape.nodes},
                                     {"edges", shape.edges()},
                                     {"features", shape.features},
                                     {"classes", shape.classes}}
                  .dump());
  }
  return 0;
}

}  // namespace mqgnn
