#include <nlohmann/json.hpp>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/staged_output.h"
#include "common/store/description.h"
#include "common/store/layout.h"
#include "common/tables/arrow_module.h"
#include "partition/commands.h"
#include "partition/dataset_writer.h"
#include "partition/edge_sorter.h"
#include "partition/methods/assignment_file.h"
#include "partition/methods/earlier_parts.h"
#include "partition/partition_job.h"
#include "partition/prepare/named_columns.h"
#include "partition/prepare/prepare.h"
#include "partition/prepare/stored_files.h"
#include "partition/readers/dataset_input.h"
#include "partition/readers/stored_ids.h"

namespace mqgnn {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kStoredBytesPerNode = 48;  // Its offset, ordinal and split, and a halo entry.

void CheckOutput(const PartitionJob& job) {
  const bool is_dataset = fs::exists(PartFolder(job.output, 0) / kOffsetsFile);
  CheckOutputFolder(job.output, job.overwrite, is_dataset, "a dataset");
  CheckHoldsOnly(job.output,
                 {"manifest.json", "part-+([0-9])/", "part-*/node.*.npy", "part-*/edge.*.npy"});
}

// The nearest folder above the output that exists.
Path FolderAbove(const Path& output) {
  Path folder = fs::absolute(output / "..").lexically_normal();
  while (!fs::is_directory(folder)) folder = folder.parent_path();
  return folder;
}

Workspace WorkspaceFor(const PartitionJob& job) {
  if (!job.tmp_dir.empty()) MakeFolders(job.tmp_dir);
  Workspace workspace = Workspace::Within(
      job.memory.value_or(AvailableMemory() / 4 * 3), job.threads.value_or(UsableCores()),
      job.tmp_dir.empty() ? FolderAbove(job.output) : Path(job.tmp_dir), job.stream);
  workspace.open_arrow = LoadArrowTable;
  return workspace;
}

void StateSpace(const PartitionJob& job, const InputGraph& input, const Workspace& workspace) {
  const int64_t spill = SpillBytes(input.edges, input.info.edge_columns);
  int64_t stored = input.nodes * kStoredBytesPerNode;
  for (const NodeColumn& column : input.columns) stored += column.bytes;
  int64_t values = 0;
  for (const Column& column : input.info.edge_columns) values += column.row_bytes();
  for (const EdgeSet& set : input.edges) {
    stored += set.count * (set.reverse_type ? 2 : 1) *
              (4 + values + (set.weighted ? 4 : 0) + (input.info.edge_types.size() > 1 ? 2 : 0));
  }
  LogInfo("needs about {} more of temporary space in {}, and {} for the dataset",
          FormatBytes(spill), workspace.folder.string(), FormatBytes(stored));
  RequireDiskSpace(workspace.folder, spill, "free some, or pass --tmp-dir");
  // Repeated edges are merged, so the dataset may be smaller.
  if (const int64_t available = FreeDiskSpace(FolderAbove(job.output)); available < stored) {
    LogWarning("the disk of {} has only {} free", job.output, FormatBytes(available));
  }
}

// Whether each edge will have its reverse, and nothing but its ends.
bool IsSimple(const InputGraph& input, const SortedEdges& edges, Loops loops) {
  return !input.info.directed && !edges.adjacency.parallel && !edges.adjacency.weights &&
         !edges.adjacency.types && (loops == Loops::kDrop || edges.loops == 0);
}

SortedEdges MergeEdges(const PartitionJob& job, InputGraph& input, Loops loops,
                       const Workspace& workspace) {
  const Repeats repeats = job.merge_weights == "sum"   ? Repeats::kSum
                          : job.merge_weights == "max" ? Repeats::kMax
                                                       : Repeats::kOwn;
  if (repeats != Repeats::kOwn &&
      (!input.info.edge_columns.empty() || std::ranges::any_of(input.edges, &EdgeSet::parallel))) {
    throw InputError(
        "--merge-weights merges edges that have nothing but weights, and these have times, "
        "features, "
        "labels or negative weights, or keep their repeats; leave it out, or pass --time-column "
        "none "
        "or --edge-feature-columns none");
  }
  for (EdgeSet& set : input.edges) set.weighted |= repeats == Repeats::kSum;
  StateSpace(job, input, workspace);
  const SortOptions options{
      .nodes = input.nodes, .loops = loops, .repeats = repeats, .columns = input.info.edge_columns};
  SortedEdges edges = SortEdges(input.edges, options, workspace);
  // Only sorting tells whether repeats differ, and merging is quicker where they do not.
  const bool stored = !input.info.fingerprint.empty();
  if (stored ? edges.repeats == 0 : !edges.disputed) return edges;
  for (EdgeSet& set : input.edges)
    set.parallel = stored || (set.weighted && set.parallel_if_weights_differ);
  if (std::ranges::any_of(input.edges, &EdgeSet::parallel)) {
    edges = {};
    return SortEdges(input.edges, options, workspace);
  }
  throw InputError(
      R"(the edge from "{:.100}" to "{:.100}" is repeated with different weights; pass )"
      "--merge-weights sum or --merge-weights max",
      IdAt(input.columns[0], edges.disputed.value().source),
      IdAt(input.columns[0], edges.disputed.value().target));
}

void CutAndWrite(const PartitionJob& job, InputGraph input, Loops loops, const Workspace& workspace,
                 bool json) {
  if (!job.encoded_by.empty()) {
    AddEncodedFeatures(job.columns, job.encoded_by, workspace, input);
  } else if (!job.columns.empty()) {
    AddNamedColumns(job.columns, workspace, input);
  }
  if (!job.store_files.empty()) StoreFiles(job.store_files, input);
  Assignment assignment;
  Assignment earlier;
  int parts = static_cast<int>(job.parts);
  std::string method = job.method;
  if (!job.assignment.empty()) {
    assignment = ReadAssignment(job.assignment, input, workspace);
    parts = std::ranges::max(assignment) + 1;
    method = "assignment";
  } else if (!job.keep_parts.empty()) {
    const Dataset dataset(job.keep_parts);
    earlier = EarlierParts(dataset, input);
    parts = dataset.info().num_parts();
    method = "keep-parts";
  }
  if (job.parts > 1 && job.parts != parts) {
    throw InputError("{} has {}, not {}; leave out --parts", job.assignment + job.keep_parts,
                     FormatCount(parts, "part"), job.parts);
  }
  const SortedEdges edges = MergeEdges(job, input, loops, workspace);
  const bool dropped =
      loops == Loops::kDrop && std::ranges::none_of(input.edges, &EdgeSet::keeps_loops);
  LogInfo("read {}; merged {} and {} {}", FormatCount(input.nodes, "node"),
          FormatCount(edges.repeats, "repeated edge"), dropped ? "dropped" : "kept",
          FormatCount(edges.loops, "self-loop"));
  if (assignment.empty()) {
    const PartitionProblem problem{edges.adjacency,
                                   IsSimple(input, edges, loops),
                                   input.splits,
                                   parts,
                                   job.recipe.seed,
                                   workspace,
                                   job.presample ? std::optional(job.sampled) : std::nullopt,
                                   earlier};
    if (method == "auto") method = ChooseMethod(problem);
    if (parts > 1) LogInfo("cutting into {} parts by {}", parts, method);
    assignment = AssignParts(method, problem);
    if (job.presample && parts > 1) method += "+presample";
  }
  StagedOutput output(job.output);
  const GraphInfo info =
      WriteDataset({input, edges.adjacency, assignment, parts, method}, output.path(), workspace);
  CheckOutput(job);
  output.Commit();

  LogInfo("{}", DescribeAsText(info));
  if (!json) return;
  nlohmann::ordered_json report = DescribeAsJson(info);
  report["repeated_edges"] = edges.repeats;
  report["self_loops"] = edges.loops;
  PrintLine(report.dump());
}

}  // namespace

int RunPartition(const Arguments& arguments) {
  PartitionJob job;
  Options options("partition", "Cut a graph into parts, and write the dataset that training reads.",
                  "  mqgnn partition arrays -o dataset --parts 4\n"
                  "  mqgnn partition --edges edges.csv --nodes nodes.csv -o dataset --parts 4\n"
                  "  mqgnn partition --schema shop.toml -o dataset --parts 64 --memory 8G");
  job.Declare(options);
  if (!options.Parse(arguments)) return 0;
  job.CheckMethod(options);
  CheckOutput(job);
  StagedOutput::Probe(job.output);

  const Stopwatch watch;
  const Workspace workspace = WorkspaceFor(job);
  if (job.Repartitions(options)) {
    CutAndWrite(job, ReadDataset(job.input, workspace), Loops::kKeep, workspace, options.json());
  } else {
    const GraphSpec spec = job.Resolve(options, workspace);
    Reading reading{workspace, job.reading};
    const ReadGraph read = Read(spec, job.recipe.directed, reading);
    const auto has_weights = [](const ReadEdges& edges) {
      return edges.list.has_weights() || edges.list.values.events;
    };
    if (job.merge_weights != "none" && !options.Inherited("merge-weights") &&
        std::ranges::none_of(read.edges, has_weights))
      throw InputError("--merge-weights is for edges with weights, and these have none");
    options.RefuseUnless(reading.has_masks || options.Inherited("split-index"),
                         "--split-index picks among masks, and the input has none");
    RequireDiskSpace(FolderAbove(job.output),
                     job.recipe.binary ? FeatureCount(read) / 8
                                       : FeatureCount(read) * (job.recipe.float16 ? 2 : 4),
                     "that is for the features alone");
    CutAndWrite(job, Prepare(read, job.recipe, workspace),
                job.recipe.self_loops == "drop" ? Loops::kDrop : Loops::kKeep, workspace,
                options.json());
  }
  LogInfo("wrote {} in {}", job.output, FormatDuration(watch.seconds()));
  return 0;
}

}  // namespace mqgnn
