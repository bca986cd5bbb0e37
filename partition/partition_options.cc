// The options of `mqgnn partition`, with their help.

#include "common/base/text.h"
#include "common/store/layout.h"
#include "partition/layouts/spec_fields.h"
#include "partition/methods/method.h"
#include "partition/partition_job.h"
#include "partition/prepare/links.h"
#include "partition/prepare/splits.h"

namespace mqgnn {
namespace {

Options::Option SharesOption(std::string name, std::string help, std::optional<SplitShares>& shares,
                             SplitShares (*parse)(const std::string&)) {
  return {
      .name = std::move(name),
      .placeholder = "X,X,X",
      .help = std::move(help),
      .set = [&shares, parse](const std::string& text) { shares = parse(text); },
      .get = [&shares] { return shares ? Options::Value(Join(*shares, ",")) : Options::Value(); }};
}

}  // namespace

void PartitionJob::Declare(Options& options) {
  options.Group("Cutting");
  options
      .Text("INPUT", "PATH", input,
            "A file, a folder or a quoted glob in any format of docs/data.md, or a dataset to cut "
            "again. The plainest is a folder with edge_index.npy, and any of features.npy, "
            "labels.npy, train_idx.npy, valid_idx.npy and test_idx.npy")
      .Usual();
  options.Text("-o,--output", "DIR", output, "The dataset folder to write").Usual().required = true;
  options.Flag("--overwrite", overwrite, "Replace a dataset that is already there");
  options.Integer("--parts", parts, 1, kMostParts, "How many parts to cut the graph into").Usual();
  std::vector<std::string> methods = MethodNames();
  methods.insert(methods.begin(), "auto");
  options.Choice(
      "--method", method, methods,
      "How nodes are assigned to parts. metis and stream cut few edges and balance the training "
      "nodes; stream keeps the edges on disk. hash is random, and range follows the input's order. "
      "auto is metis up to 4 million stored edges, and else stream");
  options.Text("--assignment", "FILE", assignment,
               "Take each node's part from another tool: a part on each line, as gpmetis writes, "
               "or a table with id and part");
  options.Text("--keep-parts", "DATASET", keep_parts,
               "Leave the nodes that an earlier dataset has in their parts, where the balance "
               "allows. A new node joins the part with most of its neighbours");
  options.Flag("--presample", presample,
               "Cut for train --strategy split, weighing nodes and edges by how often sampling "
               "meets them. Every 64 steps take a pass over the edges for each hop");
  options.Integers("--fanout", sampled.fanout, -1, "For --presample: the job's fan-outs");
  options.Integer("--batch-size", sampled.batch_size, 1, INT32_MAX,
                  "For --presample: the job's batch size");
  options.AutoInteger(
      "--presample-epochs", sampled.epochs, 1, 1'000'000,
      "For --presample: how many epochs to sample; auto is 3, or as many as make 128 steps");
  options.Integer("--seed", recipe.seed, 0, kLargestInteger,
                  "Decides the random split and the cut");
  options.Size("--memory", memory, int64_t{64} << 20,
               "The most memory to use; auto is three quarters of what is free");
  options.Text("--tmp-dir", "DIR", tmp_dir,
               "Where to keep what does not fit (default: beside the output)");
  options.AutoInteger("--threads", threads, 1, 4096, "How many cores to use");
  DeclareInput(options);
  DeclareTransforms(options);
  for (const char* key : {"overwrite", "nodes", "label-column", "feature-columns", "schema",
                          "split", "link-split", "directed", "like", "memory"})
    options.Find(key)->Usual();
}

void PartitionJob::DeclareInput(Options& options) {
  options.Group("Input");
  const auto declare = [&](const auto& fields, auto& spec) {
    for (const auto& field : fields) {
      options.Text(Format("--{}", field.option), std::string(field.placeholder), spec.*field.member,
                   std::string(field.help));
    }
  };
  declare(kEdgeFields, edges);
  declare(kNodeFields, nodes);
  options.Text("--schema", "FILE", schema,
               "A TOML file with the files and columns of each type of node and edge");
  options.Text(
      "--columns", "NAME=FILE,...", columns,
      "Binary arrays in C order with a row for each node, which Python's batches get under these "
      "names; with types, TYPE.NAME. features=FILE replaces the features, untransformed");
  options.Text("--store-files", "DIR", store_files,
               "Keep the file at each node's path below DIR, such as its image, in the dataset. "
               "Each may have 16 MiB");
  options.Choice("--label-kind", nodes.label_kind, {kLabelKinds.begin(), kLabelKinds.end()},
                 "Whether a node or edge has a class, several classes, or a number");
  options.Choice("--unknown-nodes", reading.unknown_nodes, {"error", "drop", "add"},
                 "For an edge whose node is not in --nodes: stop, drop the edge, or add the node");
  options.Choice(
      "--damaged-ids", reading.damaged_ids, {"error", "drop", "keep"},
      "For an id such as NULL or 1.29403E+18: stop, drop its row, or take it as written");
  options.Choice(
      "--float-ids", reading.float_ids, {"error", "join", "keep"},
      "For an id such as 2.0 beside 2: stop, make them one node, or take each as written");
  options.Choice("--negative-edges", reading.negative_edges, {"error", "drop", "keep"},
                 "For an edge whose column label is 0 or -1: stop, drop it, or take it as an edge");
  options.Text("--encoded-by", "TEXT", encoded_by, "");
  options.Choice("--header", header, {"auto", "yes", "no"},
                 "Whether tables start with their columns' names");
  options.Choice("--decimal", reading.decimal, {"auto", "point", "comma"},
                 "The decimal mark in tables");
  options.Text("--encoding", "NAME", stream.encoding,
               "The encoding of text that is not UTF-8 or UTF-16, such as windows-1252");
  options.Integer("--split-index", reading.split_index, 0, kLargestInteger,
                  "Which split to take, where masks hold several");
  options.Integer("--max-expansion", stream.most_expansion, 1, 1'000'000,
                  "How many times its size a compressed file may unpack to");
}

void PartitionJob::DeclareTransforms(Options& options) {
  options.Group("Preparing");
  options.Add(SharesOption(
      "--split",
      "Split the labelled nodes or edges into train, valid and test, at random or by time "
      "(default: the input's split; or 0.8,0.1,0.1, and by time 0.7,0.15,0.15)",
      recipe.split, ParseSplitShares));
  options.Text("--split-at", "T1,T2", recipe.split_at,
               "Split by time: validation starts at T1, and the test at T2");
  options.Text("--label-delay", "TIME", recipe.label_delay,
               "How long after an edge its label and outcomes become known, such as 30d");
  options.Flag("--directed", recipe.directed,
               "Add no reverse edges; messages flow from source to target");
  options.Choice("--self-loops", recipe.self_loops, {"drop", "keep", "add"},
                 "Drop them, keep the input's, or give every node one; edges with times or labels "
                 "keep theirs by default");
  options.Choice(
      "--merge-weights", merge_weights, {"none", "max", "sum"},
      "Merge repeated edges into one with the largest weight or their sum; without --directed, an "
      "edge and its reverse count as repeats. none keeps them apart if their weights differ");
  options.Choice("--fill-missing", recipe.fill_missing, {"none", "mean", "zero"},
                 "What an empty or NaN feature becomes; none refuses it");
  options.Flag(
      "--standardize", standardize,
      "Scale each feature to mean 0 and standard deviation 1, as tables' columns are by default");
  options.Flag("--no-standardize", no_standardize, "Scale no feature");
  options.Flag("--normalize-rows", recipe.normalize_rows,
               "Scale each node's features so that their sizes add up to 1");
  options.Flag("--float16", recipe.float16, "Store features in 16 bits");
  options.Flag("--binary", recipe.binary,
               "Standardise the features and store only their signs, for train --binary");
  options.Add(SharesOption(
      "--link-split",
      "Split the edges into train, valid and test, at random or by time, for train --task link",
      recipe.link_split, ParseLinkShares));
  options.Text("--link-type", "NAME", recipe.link_type,
               "The type of edge that --link-split splits, if there are several");
  options.Text("--like", "RUN", like,
               "Prepare the graph as that run's was, with its columns, scaling, categories, label "
               "names and splits");
}

}  // namespace mqgnn
