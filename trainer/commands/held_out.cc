#include "trainer/commands/held_out.h"

#include "common/graph/node_types.h"

namespace mqgnn {
namespace {

Transform OfKind(std::span<const Transform> transforms, std::string_view kind) {
  const Transform* found = FirstOfKind(transforms, kind);
  return found != nullptr ? *found : Transform();
}

// What to do about a split that was drawn in another way than the model's. Empty if none was.
std::string_view RemedyForDraw(const TrainedModel& trained, const GraphInfo& graph,
                               int target_type) {
  constexpr std::string_view kFollow = "partition it with --like RUN";
  const std::vector<std::string> edges = OfKind(graph.transforms, kEdgeSplit).names;
  if (trained.spec.takes_pairs() && !edges.empty())
    return edges == OfKind(trained.transforms, kEdgeSplit).names ? "" : kFollow;
  const bool links = trained.spec.scores_links();
  const std::string_view kind = links ? kDrawnLinkSplit : kDrawnSplit;
  const std::string column = links ? "" : ColumnNameOf(graph, target_type, kLabelColumn);
  const Transform* theirs = FindTransform(trained.transforms, kind, column);
  const Transform* ours = FindTransform(graph.transforms, kind, column);
  if (ours == nullptr || trained.spec.labels_edges) return "";
  if (theirs != nullptr) return *theirs == *ours ? "" : kFollow;
  // Links have always been drawn by their ids, also where that is not recorded.
  if (links && FindTransform(trained.transforms, kGivenOptions) == nullptr) return "";
  return "give it a split that keeps those examples in training";
}

bool ScoresTrainingPeriod(const TrainedModel& trained, const GraphInfo& graph) {
  const std::vector<double> theirs = OfKind(trained.transforms, kEdgeSplit).values;
  const std::vector<double> ours = OfKind(graph.transforms, kEdgeSplit).values;
  if (theirs.empty() || ours.empty() || ours[0] >= theirs[0]) return false;
  return OfKind(graph.transforms, kTimeSpan).values.at(1) >=
         OfKind(trained.transforms, kTimeSpan).values.at(0);
}

bool ScoresTrainingNodes(const TrainedModel& trained, const GraphInfo& graph, int target_type) {
  const std::string column = ColumnNameOf(graph, target_type, kLabelColumn);
  const Transform* theirs = FindTransform(trained.transforms, kTimeSplit, column);
  const Transform* ours = FindTransform(graph.transforms, kTimeSplit, column);
  return theirs != nullptr && ours != nullptr && ours->values.at(2) <= theirs->values.at(1) &&
         ours->values.at(3) >= theirs->values.at(0);
}

}  // namespace

bool HoldsOutLearnedLinks(const TrainedModel& trained, const GraphInfo& graph) {
  return !RemedyForDraw(trained, graph, 0).empty() || ScoresTrainingPeriod(trained, graph);
}

void RequireHeldOut(const Path& run, const TrainedModel& trained, const Task& task,
                    const GraphInfo& graph, std::string_view way_out) {
  const auto refuse = [&](std::string_view cause, std::string_view remedy) {
    throw InputError("{}, so its scores would be taken on what {} was trained on; {}, or {}", cause,
                     run.string(), remedy, way_out);
  };
  if (const ListedExamples* listed = task.listed()) {
    if (!listed->Tests(trained.calibration.learned)) return;
    refuse("the table of examples is split otherwise than for that run",
           "give it a column split, or the run's --seed");
  }
  if (const std::string_view remedy = RemedyForDraw(trained, graph, task.target_type());
      !remedy.empty())
    refuse("this dataset's split was drawn at random, and not as for that run", remedy);
  if (trained.spec.takes_pairs() ? ScoresTrainingPeriod(trained, graph)
                                 : ScoresTrainingNodes(trained, graph, task.target_type())) {
    refuse("this dataset's validation starts before that run's training period ends",
           "partition it with a later --split-at");
  }
}

}  // namespace mqgnn
