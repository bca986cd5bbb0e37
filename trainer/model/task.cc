#include "trainer/model/task.h"

#include <cmath>
#include <numeric>

#include "common/base/kinds.h"
#include "common/base/text.h"
#include "common/graph/held_out_links.h"
#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"
#include "trainer/data/tasks/trends.h"
#include "trainer/model/drawing.h"
#include "trainer/model/history.h"

namespace mqgnn {
namespace {

constexpr int64_t kMostOwnNegatives = 1000;
constexpr int64_t kMostScoredPairs = int64_t{1} << 21;  // Of a split's timed links and negatives.

int FindTargetType(const GraphInfo& graph, const TaskOptions& options) {
  if (!options.target_type.empty()) return NodeTypeNamed(graph, options.target_type);
  if (!options.examples.file.empty() && graph.node_types.size() > 1) {
    throw InputError("say with --target-type which nodes the examples are: {}",
                     Join(graph.node_types, ", "));
  }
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
    throw InputError("the nodes of type {} have no labels; list some in --examples",
                     options.target_type);
  if (graph.FindEdgeColumn(kLabelColumn) != nullptr)
    throw InputError(
        "the dataset's nodes have no labels; to learn those of its edges, pass --task edge");
  if (FindLinkColumn(graph) != nullptr || SplitEdgeType(graph)) {
    throw InputError("the dataset has no labels; to predict its links, pass --task link");
  }
  throw InputError("the dataset has no labels; partition it with labels.npy or a label column");
}

// A layer is a sum over the edge types that lead to a node's type. Without any, it gives zeros.
void RequireEdgesInto(const GraphInfo& graph, int type, const ModelSpec& spec) {
  const bool keeps_own_row = spec.kind().relational || (spec.residual && spec.takes_pairs());
  if (spec.relations.empty() || keeps_own_row ||
      std::ranges::count(graph.edge_types, type, &EdgeType::target) > 0)
    return;
  throw InputError(
      "no edge type leads to the nodes of type {}, so --model {} would give them all the same "
      "output; partition without making their edges directed, or pass --model rgcn",
      graph.node_types[type], spec.name);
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

int64_t EvalNegatives(const TaskOptions& options, const Metric& metric, bool timed = false) {
  return options.eval_negatives.value_or(!metric.ranks_links() ? 1 : timed ? 20 : 100);
}

void RequireRankable(const Metric& metric, int64_t negatives) {
  if (metric.ranks_links() && metric.top > negatives) {
    throw InputError("--metric {} is always 1 among {}; train with more --eval-negatives",
                     metric.name, FormatCount(negatives, "negative"));
  }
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

const Column& Task::LabelColumn() const {
  const GraphInfo& graph = job_.graph.info();
  if (listed_) return listed_->labels();
  if (!spec_.labels_edges) return LabelsOf(graph, target_type_, setup_.task);
  if (const Column* labels = graph.FindEdgeColumn(kLabelColumn)) return *labels;
  throw InputError("the dataset's edges have no labels; partition it with --edge-label-column");
}

void Task::Shape() {
  using enum TaskOptions::Kind;
  const auto& [model, task, sampling, full_batch, scored] = setup_;
  const GraphInfo& graph = job_.graph.info();
  spec_ = {.name = model.name,
           .layers = std::ssize(sampling.fanout),
           .hidden = model.hidden,
           .classes = 1,
           .residual = model.residual,
           .layer_norm = model.layer_norm,
           .binary = model.binary,
           .head = task.kind == kLink    ? task.decoder
                   : task.kind == kEdge  ? Head::kPair
                   : task.kind == kGraph ? task.pooling
                                         : Head::kNone,
           .label_kind = LabelKind::kSeveral,
           .labels_edges = task.kind == kEdge};
  if (spec_.kind().has_heads)
    spec_.heads = model.heads.value_or(std::gcd<int64_t>(spec_.hidden, 4));
  if (task.kind != kLink) {
    const Column& labels = LabelColumn();
    spec_.label_kind = labels.label_kind();
    if (spec_.label_kind == LabelKind::kClass) spec_.classes = std::ssize(labels.categories);
    if (spec_.label_kind == LabelKind::kSeveral) spec_.classes = labels.width;
  } else {
    ShapeLinks();
  }
  if (task.kind == kGraph && graph.FindColumn(kGraphColumn) == nullptr) {
    throw InputError(
        "--task graph needs nodes of one type, each with its graph; partition with "
        "--graph-column or --graph-ids");
  }
  FitToGraph(graph, spec_);
  RequireEdgesInto(graph, seed_types()[0], spec_);
}

void Task::ShapeLinks() {
  const GraphInfo& graph = job_.graph.info();
  const TaskOptions& task = setup_.task;
  spec_.link_relations = RelationsOfLinks(graph);
  if (!spec_.link_relations.empty() && !spec_.has_relation_rows())
    throw InputError(
        "the links have relations, which only --decoder complex and distmult tell apart");
  if (spec_.head == Head::kComplex && spec_.hidden % 2 != 0)
    throw InputError(
        "--decoder complex takes the values in pairs, so --hidden must be even; or pass "
        "--decoder dot, which has no direction");
  const bool trends = graph.timed() && !spec_.kind().reads_edges;
  const bool shares = task.shares_negatives() && (trends || !graph.timed());
  if (graph.timed() && !task.negative_pairs.empty())
    throw InputError("--negative-pairs have no times; label such events, and pass --task edge");
  if (trends && (!shares || !PeriodOf(graph, Split::kTrain)))
    throw InputError(
        "with times, --model {} needs a split by time, --decoder dot, and --loss softmax or bpr",
        spec_.name);
  if (task.penalty > 0 && !shares)
    throw InputError(
        "--penalty is for shared negatives: --loss softmax or bpr, --decoder dot, complex or "
        "distmult, no --negative-pairs, and with times --model none");
  if (task.negatives > kMostOwnNegatives && !shares)
    throw InputError("--negatives is at most {} where each link has its own",
                     FormatCount(kMostOwnNegatives));
  calibration_.link_loss = task.loss;
  calibration_.penalty = static_cast<float>(task.penalty);
}

std::vector<int> Task::seed_types() const {
  if (!spec_.takes_pairs()) return {target_type_};
  if (spec_.timed || spec_.labels_edges) {
    const EdgeTarget edges(job_.graph.info());
    return {edges.source_type, edges.target_type};
  }
  const LinkType links = LinkTypesOf(job_.graph.info())[0];
  return {links.source_type, links.target_type};
}

void Task::LoadTraining() {
  const TaskOptions& options = setup_.task;
  const bool draws = spec_.scores_links() && setup_.scored && !metric().needs_all_nodes();
  const int64_t negatives = draws ? EvalNegatives(options, metric(), spec_.timed) : 0;
  if (draws) RequireRankable(metric(), negatives);
  if (spec_.scores_links() && !spec_.timed) {
    links_ = std::make_unique<Links>(
        job_, Links::Options{setup_.per_step(), options.negatives, options.shares_negatives(),
                             spec_.kind().reads_edges});
    if (links_->edges() == 0) throw InputError("the dataset has no edges left to train on");
    if (!options.negative_pairs.empty())
      links_->AddNegatives(
          {.file = options.negative_pairs, .scratch = std::filesystem::temp_directory_path()});
    if (draws) links_->RequireRoom(negatives);
    return;
  }
  labelled_ = Load(Split::kTrain);
  if (labelled_.total == 0) {
    throw InputError("the {} no training {}; mark some, or partition it with --split",
                     listed_ ? "examples have" : "dataset has",
                     labelled_.pairs ? "edges" : "nodes");
  }
  if (spec_.follows_trends())
    next_links_ =
        std::make_unique<Choices>(job_.graph, std::exchange(labelled_, {}), options.negatives);
  else if (spec_.scores_links())
    next_links_ =
        std::make_unique<NextLinks>(job_.graph, std::exchange(labelled_, {}),
                                    NextLinks::Negatives{options.negatives, !options.own_loss});
}

Task::Task(const Job& job, Setup setup) : job_(job), setup_(std::move(setup)) {
  const TaskOptions& options = setup_.task;
  const GraphInfo& info = job.graph.info();
  if (options.kind == TaskOptions::Kind::kNode || options.kind == TaskOptions::Kind::kGraph)
    target_type_ = FindTargetType(info, options);
  if (!options.examples.file.empty())
    listed_.emplace(job, options.examples, target_type_, setup_.sampling.seed);
  Shape();
  LoadTraining();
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
  calibration_.weighted = info.weighted && !spec_.timed && spec_.kind().takes_weights;
  if (!setup_.full_batch)
    calibration_.reach = ReachOf(job, spec_, calibration_.weighted, setup_.sampling);
  if (listed_) calibration_.learned = listed_->learned();
  calibration_.history = HistoryOf(info, setup_.sampling);
  if (spec_.timed && !spec_.follows_trends())
    calibration_.history.ages = FitAges(job, training(), calibration_.history);
}

void Task::Adopt(const Calibration& scales) {
  if (scales.feature_scaling.size() != calibration_.feature_scaling.size())
    throw InputError("the weights to start from have scales for other features");
  calibration_.label_mean = scales.label_mean;
  calibration_.label_scale = scales.label_scale;
  calibration_.feature_scaling = scales.feature_scaling;
  calibration_.weighted = scales.weighted;
  if (!setup_.full_batch)
    calibration_.reach = ReachOf(job_, spec_, scales.weighted, setup_.sampling);
  calibration_.history.ages = scales.history.ages;
  if (listed_) {
    calibration_.learned.clear();
    std::ranges::set_union(listed_->learned(), scales.learned,
                           std::back_inserter(calibration_.learned));
    calibration_.learned.resize(std::min(calibration_.learned.size(), ListedExamples::kSample));
  }
  if (spec_.label_kind != LabelKind::kNumber) return;
  labelled_ = Load(Split::kTrain);
  ScaleNumbers(labelled_);
}

const Examples& Task::training() const {
  if (links_) return *links_;
  if (next_links_) return *next_links_;
  return labelled_;
}

Labelled Task::Load(Split split) const {
  Labelled examples = listed_         ? listed_->Own(split)
                      : spec_.pools() ? OwnLabelledGraphs(job_, split)
                      : spec_.takes_pairs()
                          ? OwnEdges(job_, {split, spec_.labels_edges, spec_.own_features > 0})
                          : OwnLabelledNodes(job_, target_type_, split);
  for (int64_t& label : examples.labels) label = places_.empty() ? label : places_[label];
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
    throw InputError("--class-weights needs one class for each node, edge or graph");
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
  if (spec_.scores_links() || spec_.label_kind == LabelKind::kNumber) return {};
  return known_classes_.empty() ? LabelColumn().categories : known_classes_;
}

std::string Task::Describe() const {
  if (links_) return FormatCount(links_->edges(), "link");
  if (next_links_) return FormatCount(next_links_->items().total, "link");
  if (spec_.head != Head::kNone || listed_)
    return FormatCount(labelled_.total, listed_ ? "example" : spec_.pools() ? "graph" : "edge");
  return Format("{} of {}", FormatCount(labelled_.total),
                FormatCount(job_.graph.info().nodes(), "node"));
}

Seeds Task::HeldOut(Split split, const Metric& metric) const {
  if (metric.among_all) throw InputError("links are ranked among all nodes by `mqgnn train` only");
  const int64_t negatives = EvalNegatives(setup_.task, metric, next_links_ != nullptr);
  if (!metric.listed) RequireRankable(metric, negatives);
  if (links_) return links_->HeldOut(split, negatives, metric.ranks_links());
  Labelled examples = Load(split);
  if (next_links_) {
    const NextLinks links(job_.graph, std::move(examples), {negatives});
    return links.Sample(kMostScoredPairs);
  }
  if (spec_.label_kind == LabelKind::kNumber) ScaleNumbers(examples);
  return examples.All();
}

}  // namespace mqgnn
