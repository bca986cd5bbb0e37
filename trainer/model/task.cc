#include "trainer/model/task.h"

#include <cmath>
#include <numeric>

#include "common/base/kinds.h"
#include "common/base/text.h"
#include "common/graph/held_out_links.h"
#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"
#include "trainer/model/drawing.h"

namespace mqgnn {
namespace {

constexpr double kLargestBalancedShare =
    0.75;  // Of the commonest class, for accuracy to tell much.

int FindTargetType(const GraphInfo& graph, const TaskOptions& options) {
  if (!options.target_type.empty()) return NodeTypeNamed(graph, options.target_type);
  std::vector<std::string> names;
  int found = 0;
  for (int type = 0; type < std::ssize(graph.node_types); ++type) {
    if (graph.FindColumn(ColumnNameOf(graph, type, kLabelColumn)) == nullptr) continue;
    names.push_back(graph.node_types[found = type]);
  }
  if (names.size() > 1)
    throw InputError("several node types have labels; pick one of {} with --target-type",
                     Join(names, ", "));
  return found;
}

const Column& LabelsOf(const GraphInfo& graph, int type, const TaskOptions& options) {
  if (const Column* labels = graph.FindColumn(ColumnNameOf(graph, type, kLabelColumn)))
    return *labels;
  if (!options.target_type.empty())
    throw InputError("the nodes of type {} have no labels", options.target_type);
  if (graph.FindColumn(kLinkColumns[Index(Split::kTest)]) != nullptr) {
    throw InputError("the dataset has no labels; to predict its links, pass --task link");
  }
  throw InputError("the dataset has no labels; partition it with labels.npy or a label column");
}

// A layer is a sum over the edge types that lead to a node's type. Without any, it gives zeros.
void RequireEdgesInto(const GraphInfo& graph, int type, const ModelSpec& spec) {
  const bool keeps_own_row = spec.kind().relational || (spec.residual && spec.scores_links());
  if (spec.relations.empty() || keeps_own_row ||
      std::ranges::count(graph.edge_types, type, &EdgeType::target) > 0)
    return;
  throw InputError(
      "no edge type leads to the nodes of type {}, so --model {} would give them all the same "
      "output; partition without making their edges directed, or pass --model rgcn",
      graph.node_types[type], spec.name);
}

ModelSpec ModelFor(const GraphInfo& graph, int target_type, const Task::Setup& setup) {
  const auto& [model, task, sampling, full_batch, scored] = setup;
  ModelSpec spec{.name = model.name,
                 .layers = std::ssize(sampling.fanout),
                 .hidden = model.hidden,
                 .classes = 1,
                 .residual = model.residual,
                 .layer_norm = model.layer_norm,
                 .binary = model.binary,
                 .label_kind = LabelKind::kSeveral};
  if (spec.kind().has_heads) spec.heads = model.heads.value_or(std::gcd<int64_t>(spec.hidden, 4));
  if (task.kind == TaskOptions::Kind::kLink) {
    spec.head = task.decoder;
  } else {
    const Column& labels = LabelsOf(graph, target_type, task);
    spec.label_kind = labels.label_kind();
    if (spec.label_kind == LabelKind::kClass) spec.classes = std::ssize(labels.categories);
    if (spec.label_kind == LabelKind::kSeveral) spec.classes = labels.width;
  }
  if (task.kind == TaskOptions::Kind::kGraph) {
    if (graph.FindColumn(kGraphColumn) == nullptr) {
      throw InputError(
          "--task graph needs nodes of one type, each with its graph; partition with "
          "--graph-column or --graph-ids");
    }
    spec.head = task.pooling;
  }
  FitToGraph(graph, spec);
  RequireEdgesInto(graph, spec.scores_links() ? LinkType(graph).source_type : target_type, spec);
  return spec;
}

// A collective: each column's mean and standard deviation in turn. `scan` passes this rank's rows
// to its argument, and is called twice.
template <class Scan>
std::vector<double> MeansAndDeviations(Communicator& comm, int64_t width, int64_t total,
                                       Scan scan) {
  std::vector<double> sums(width);
  scan([&](const float* row) {
    for (int64_t i = 0; i < width; ++i) sums[i] += row[i];
  });
  std::vector<double> means = SumOverRanks(comm, std::exchange(sums, std::vector<double>(width)));
  for (double& mean : means) mean /= static_cast<double>(total);
  scan([&](const float* row) {
    for (int64_t i = 0; i < width; ++i) sums[i] += (row[i] - means[i]) * (row[i] - means[i]);
  });
  std::vector<double> both;
  for (int64_t i = 0; const double squares : SumOverRanks(comm, sums)) {
    const auto deviation = static_cast<float>(std::sqrt(squares / static_cast<double>(total)));
    // As floats, which hides the order of the sums.
    both.insert(both.end(), {static_cast<float>(means[i++]), deviation > 1e-30F ? deviation : 1});
  }
  return both;
}

int64_t EvalNegatives(const TaskOptions& options, const Metric& metric) {
  return options.eval_negatives.value_or(metric.ranks_links() ? 100 : 1);
}

void RequireScorable(const Links& links, const TaskOptions& options) {
  const Metric metric = Metric::Named(options.metric == "auto" ? "auc" : options.metric);
  const int64_t negatives = EvalNegatives(options, metric);
  if (metric.ranks_links() && metric.top > negatives) {
    throw InputError("--metric {} is always 1 among {}; raise --eval-negatives", metric.name,
                     FormatCount(negatives, "negative"));
  }
  links.RequireRoom(negatives);
}

std::vector<float> FeatureScaling(const Job& job) {
  const GraphInfo& info = job.graph.info();
  const Array<NodeId> nodes = job.OwnNodes(0);
  const int64_t at_once = CeilDiv(int64_t{1} << 22, info.feature_width());
  const std::vector<double> scaling =
      MeansAndDeviations(job.comm, info.feature_width(), info.nodes(), [&](const auto& visit) {
        for (const Range some : Chunks(nodes.size(), at_once))
          std::ranges::for_each(job.graph.LocateFeatures(Within(nodes, some)).addresses, visit);
      });
  return {scaling.begin(), scaling.end()};
}

}  // namespace

void FitToGraph(const GraphInfo& graph, ModelSpec& spec) {
  const bool typed = graph.node_types.size() > 1;
  spec.features = CountFeatures(graph);
  spec.inputs.clear();
  spec.relations.clear();
  for (int type = 0; spec.features == 0 && type < CountNodeTypes(graph); ++type) {
    const Column* features = FeaturesOfType(graph, type);
    spec.inputs.push_back({typed ? graph.node_types[type] : "", OrdinalsOfType(graph, type).size(),
                           features == nullptr ? 0 : features->width});
  }
  for (const EdgeType& type : graph.edge_types) {
    if (typed || graph.edge_types.size() > 1 || spec.kind().relational)
      spec.relations.push_back({type.name, OrdinalsOfType(graph, type.target)});
  }
  if (spec.kind().relational && spec.relations.empty()) {
    throw InputError(
        "--model {} has weights for each edge type, and the dataset has no types; use sage, or "
        "partition with --schema",
        spec.name);
  }
  if (spec.NeedsSourceDegrees() && !spec.relations.empty()) {
    throw InputError(
        "--model {} scales by the degrees of a graph with one type of node and of edge, and the "
        "dataset has more; use sage or rgcn, without --binary or a layer-wise sampler",
        spec.name);
  }
  if (spec.binary && !spec.inputs.empty())
    throw InputError("--binary takes the signs of features, and the dataset has none");
  if (!spec.binary && FindPacking(graph) != nullptr) {
    throw InputError(
        "the dataset was partitioned with --binary, so only a model with --binary can read it");
  }
}

Task::Task(const Job& job, Setup setup) : job_(job), setup_(std::move(setup)) {
  const TaskOptions& options = setup_.task;
  const GraphInfo& info = job.graph.info();
  if (options.kind != TaskOptions::Kind::kLink) target_type_ = FindTargetType(info, options);
  spec_ = ModelFor(info, target_type_, setup_);
  if (spec_.scores_links()) {
    links_ = std::make_unique<Links>(job, Links::Options{setup_.per_step(), options.negatives});
    if (links_->edges() == 0) throw InputError("the dataset has no edges left to train on");
    if (setup_.scored) RequireScorable(*links_, options);
  } else {
    labelled_ = Load(Split::kTrain);
    if (labelled_.total == 0) {
      throw InputError(
          "the dataset has no training nodes; mark some, or partition it with --split");
    }
  }
  if (spec_.label_kind == LabelKind::kNumber) {
    const std::vector<double> scaling =
        MeansAndDeviations(job.comm, 1, labelled_.total, [&](const auto& visit) {
          for (const float& number : labelled_.targets) visit(&number);
        });
    calibration_ = {scaling[0], scaling[1]};
    ScaleNumbers(labelled_);
  }
  WeighClasses();
  if (spec_.binary && FindPacking(info) == nullptr)
    calibration_.feature_scaling = FeatureScaling(job);
  if (!setup_.full_batch) calibration_.reach = ReachOf(job, spec_, setup_.sampling);
}

void Task::Adopt(const Calibration& scales) {
  if (scales.feature_scaling.size() != calibration_.feature_scaling.size())
    throw InputError("the weights to start from have scales for other features");
  calibration_ = {scales.label_mean, scales.label_scale, scales.feature_scaling,
                  calibration_.reach};
  if (spec_.label_kind != LabelKind::kNumber) return;
  labelled_ = Load(Split::kTrain);
  ScaleNumbers(labelled_);
}

const Examples& Task::training() const {
  if (links_) return *links_;
  return labelled_;
}

Labelled Task::Load(Split split) const {
  Labelled examples =
      spec_.pools() ? OwnLabelledGraphs(job_, split) : OwnLabelledNodes(job_, target_type_, split);
  examples.batch_size = setup_.per_step();
  examples.mean_pool = spec_.head == Head::kMeanPool;
  return examples;
}

void Task::ScaleNumbers(Labelled& examples) const {
  for (float& number : examples.targets) {
    number = static_cast<float>((number - calibration_.label_mean) / calibration_.label_scale);
  }
}

// The weights are scaled to a mean of 1 over the training examples.
void Task::WeighClasses() {
  const std::string& given = setup_.task.class_weights;
  if (spec_.label_kind != LabelKind::kClass) {
    if (given.empty()) return;
    throw InputError("--class-weights needs one class for each node or graph");
  }
  class_counts_.resize(spec_.classes);
  for (const int64_t label : labelled_.labels) ++class_counts_.at(label);
  class_counts_ = SumOverRanks(job_.comm, class_counts_);
  if (given.empty()) return;
  std::vector<double> weights;
  if (given == "balanced") {
    for (const int64_t count : class_counts_) weights.push_back(1 / std::max<double>(count, 1));
  } else {
    for (const std::string& piece : SplitText(given, ','))
      weights.push_back(ParseNumber(piece).value_or(-1));
  }
  const auto usable = [](double weight) { return weight >= 0 && weight < 1e30; };
  const bool fit = std::ssize(weights) == spec_.classes && std::ranges::all_of(weights, usable);
  const double total =
      fit ? std::inner_product(weights.begin(), weights.end(), class_counts_.begin(), 0.0) : 0;
  if (total <= 0) {
    throw InputError(
        "--class-weights takes balanced, or a weight for each of the {} classes in the order that "
        "`mqgnn info` lists them: none negative, and not all zero",
        spec_.classes);
  }
  for (const int64_t label : labelled_.labels) {
    labelled_.targets.push_back(
        static_cast<float>(weights[label] * static_cast<double>(labelled_.total) / total));
  }
}

std::vector<std::string> Task::label_names() const {
  if (links_ || spec_.label_kind == LabelKind::kNumber) return {};
  return LabelsOf(job_.graph.info(), target_type_, setup_.task).categories;
}

std::string Task::Describe() const {
  if (links_) return FormatCount(links_->edges(), "link");
  if (spec_.pools()) return FormatCount(labelled_.total, "graph");
  return Format("{} of {}", FormatCount(labelled_.total),
                FormatCount(job_.graph.info().nodes(), "node"));
}

Metric Task::metric() const {
  return Metric::Named(setup_.task.metric == "auto" ? DefaultMetric() : setup_.task.metric);
}

std::string Task::DefaultMetric() const {
  if (links_) return "auc";
  if (spec_.label_kind != LabelKind::kClass)
    return spec_.label_kind == LabelKind::kNumber ? "rmse" : "micro-f1";
  const int64_t commonest = std::ranges::max(class_counts_);
  if (commonest <= kLargestBalancedShare * labelled_.total || spec_.classes == 1) return "accuracy";
  return spec_.classes == 2 ? "auc" : "macro-f1";
}

Seeds Task::HeldOut(Split split, const Metric& metric) const {
  if (links_)
    return links_->HeldOut(split, EvalNegatives(setup_.task, metric), metric.ranks_links());
  Labelled examples = Load(split);
  if (spec_.label_kind == LabelKind::kNumber) ScaleNumbers(examples);
  return examples.All();
}

}  // namespace mqgnn
