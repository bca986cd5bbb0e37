#include <nlohmann/json.hpp>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/staged_output.h"
#include "common/base/text.h"
#include "common/store/description.h"
#include "common/store/layout.h"
#include "partition/commands.h"
#include "partition/dataset_writer.h"
#include "partition/readers/npy_input.h"
#include "partition/readers/table_input.h"
#include "partition/splits.h"

namespace mqgnn {
namespace {

struct PartitionOptions {
  std::string input;
  std::string output;
  TableInputOptions tables;
  std::string ignored_columns;
  std::optional<SplitShares> split;
  std::string method = "metis";
  int64_t parts = 1;
  int64_t seed = 0;
  bool directed = false;
  bool overwrite = false;
};

void DeclareTableOptions(Options& options, PartitionOptions& job) {
  TableInputOptions& tables = job.tables;
  options.Text("--edges", "FILE", tables.edges, "A CSV table of edges, in place of INPUT");
  options.Text("--nodes", "FILE", tables.nodes,
               "A CSV table of nodes: id, label, split, and numeric columns as features");
  options.Text("--features", "FILE", tables.features,
               "A .npy file with a row of features for each row of --nodes");
  options.Text("--source-column", "NAME", tables.source_column, "If not source, src or from");
  options.Text("--target-column", "NAME", tables.target_column, "If not target, dst or to");
  options.Text("--id-column", "NAME", tables.node_table.id_column, "If not id");
  options.Text("--label-column", "NAME", tables.node_table.label_column, "If not label");
  options.Text("--split-column", "NAME", tables.node_table.split_column, "If not split");
  options.Text("--ignore-columns", "NAME,...", job.ignored_columns, "Node columns to leave out");
  options.Choice("--unknown-nodes", tables.unknown_nodes, {"error", "drop", "add"},
                 "For an edge whose node is not in --nodes: stop, drop the edge, or add the node");
}

void Declare(Options& options, PartitionOptions& job) {
  options.Text("INPUT", "DIR", job.input,
               "A folder with edge_index.npy, features.npy, labels.npy, train_idx.npy, "
               "valid_idx.npy and test_idx.npy; only the first is needed");
  options.Text("-o,--output", "DIR", job.output, "The dataset folder to write").required = true;
  options.Integer("--parts", job.parts, 1, 65536, "How many parts to cut the graph into");
  options.Choice("--method", job.method, MethodNames(), "How nodes are assigned to parts");
  options.Flag("--directed", job.directed,
               "Add no reverse edges; messages flow from source to target");
  options.Add({.name = "--split",
               .placeholder = "X,X,X",
               .help = "Split the labelled nodes at random into train, valid and test "
                       "(default: the input's split, or 0.8,0.1,0.1)",
               .set = [&job](const std::string& text) { job.split = ParseSplitShares(text); },
               .get = [] { return Options::Value(); }});
  options.Integer("--seed", job.seed, 0, kLargestInteger, "For the random split and the method");
  DeclareTableOptions(options, job);
  options.Flag("--overwrite", job.overwrite, "Replace a dataset that is already there");
}

void CheckOutput(const PartitionOptions& job) {
  const bool is_dataset = std::filesystem::exists(PartFolder(job.output, 0) / kOffsetsFile);
  CheckOutputFolder(job.output, job.overwrite, is_dataset, "a dataset");
  CheckHoldsOnly(job.output, {"manifest.json", "part-*", "part-*/node.*.npy", "part-*/edge.*.npy"});
}

InputGraph ReadInput(const Options& options, PartitionOptions& job) {
  if (job.input.empty() == job.tables.edges.empty()) {
    throw InputError("give either an INPUT folder or --edges; see `mqgnn partition --help`");
  }
  for (const char* key : {"nodes", "features", "source-column", "target-column", "id-column",
                          "label-column", "split-column", "ignore-columns", "unknown-nodes"}) {
    if (!job.input.empty() && options.Given(key)) {
      throw InputError("--{} goes with --edges, not with an INPUT folder", key);
    }
  }
  job.tables.node_table.ignored_columns = SplitText(job.ignored_columns, ',');
  InputGraph graph = job.input.empty() ? ReadTables(job.tables) : ReadNpyFolder(job.input);
  if (graph.nodes == 0) throw InputError("{}{} holds no nodes", job.input, job.tables.edges);
  if (job.split && graph.label_names.empty()) {
    throw InputError("--split divides the labelled nodes, and the input has none");
  }
  if (job.split || !graph.has_split) {
    SplitAtRandom(job.split.value_or(SplitShares{0.8, 0.1, 0.1}), job.seed, graph);
  }
  NormalizeSplits(graph);
  if (graph.label_names.size() == 1) LogWarning("all labelled nodes have the same class");
  if (!graph.label_names.empty() && graph.splits[0].empty()) {
    LogWarning("the split has no training nodes; --split draws one at random");
  }
  // Bad features should show now, and not after minutes of partitioning.
  std::vector<float> row(graph.feature_width);
  for (int64_t node = 0; node < graph.nodes && !row.empty(); ++node) {
    graph.read_features(static_cast<Vertex>(node), row);
  }
  return graph;
}

}  // namespace

int RunPartition(const Arguments& arguments) {
  PartitionOptions job;
  Options options("partition", "Cut a graph into parts, and write the dataset that training reads.",
                  "  mqgnn partition arrays -o dataset --parts 4\n"
                  "  mqgnn partition --edges edges.csv --nodes nodes.csv -o dataset --parts 4");
  Declare(options, job);
  if (!options.Parse(arguments)) return 0;
  CheckOutput(job);
  StagedOutput::Probe(job.output);

  const Stopwatch watch;
  const InputGraph input = ReadInput(options, job);
  auto [edges, repeats, loops] = BuildAdjacency(input);
  if (!job.directed) edges = Symmetrize(edges);
  for (const std::string& note : input.notes) LogInfo("{}", note);
  LogInfo("read {}; merged {} and dropped {}", FormatCount(input.nodes, "node"),
          FormatCount(repeats, "repeated edge"), FormatCount(loops, "self-loop"));

  const int parts = static_cast<int>(job.parts);
  if (parts > 1) LogInfo("cutting into {} parts by {}", parts, job.method);
  const Assignment assignment = AssignParts(job.method, {.stored = edges,
                                                         .directed = job.directed,
                                                         .training = input.splits[0],
                                                         .parts = parts,
                                                         .seed = job.seed});
  StagedOutput output(job.output);
  const GraphInfo info =
      WriteDataset({input, edges, assignment, parts, job.directed, job.method}, output.path());
  CheckOutput(job);
  output.Commit();

  LogInfo("wrote {} in {}\n{}", job.output, FormatDuration(watch.seconds()), DescribeAsText(info));
  if (options.json()) {
    nlohmann::ordered_json report = DescribeAsJson(info);
    report["repeated_edges"] = repeats;
    report["self_loops"] = loops;
    PrintLine(report.dump());
  }
  return 0;
}

}  // namespace mqgnn
