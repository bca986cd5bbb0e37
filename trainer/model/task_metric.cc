// Which metric a task is scored by.

#include "common/graph/edge_data.h"
#include "common/graph/held_out_links.h"
#include "trainer/model/task.h"

namespace mqgnn {
namespace {

// Of the commonest class, for accuracy to tell much.
constexpr double kLargestBalancedShare = 0.75;

}  // namespace

Metric Task::metric() const {
  return MetricNamed(setup_.task.metric == "auto" ? DefaultMetric() : setup_.task.metric);
}

Metric Task::MetricNamed(const std::string& name) const {
  const std::optional<int64_t>& negatives = setup_.task.eval_negatives;
  Metric metric = Metric::Named(name);
  if (const Column* listed = ListedPairs()) {
    const bool own = listed->field_names == std::vector<std::string>{"own"};
    metric.listed = metric.kind == Metric::Kind::kHits ||
                    metric.kind == (own ? Metric::Kind::kMrr : Metric::Kind::kAuc);
    if (metric.listed) return metric;
  }
  metric.among_all =
      negatives ? negatives == TaskOptions::kAllNodes
                : metric.ranks_links() && !spec_.link_relations.empty() && !setup_.task.scripted;
  if (metric.among_all)
    RefuseTimes(job_.graph.info(), Format("{} among all nodes, which ranks fixed vectors,", name));
  if (spec_.timed && metric.recommends() && !PeriodOf(job_.graph.info(), Split::kTrain))
    throw InputError("--metric {} ranks as of the start of each split, so that must be by time",
                     name);
  if (metric.recommends() && !spec_.link_relations.empty())
    throw InputError("the links have relations, so they are scored by mrr, hits@K, auc or ap");
  if (spec_.follows_trends() && !metric.recommends())
    throw InputError("with times, --model {} is scored by recall@K or ndcg@K", spec_.name);
  if (spec_.scores_links() && setup_.task.loss != LinkLoss::kSigmoid &&
      metric.kind <= Metric::Kind::kMacroF1)
    throw InputError(
        "--metric {} needs a yes or a no for each link, which only --loss sigmoid gives", name);
  return metric;
}

// Null unless the links are scored on those.
const Column* Task::ListedPairs() const {
  const TaskOptions& task = setup_.task;
  if (!spec_.scores_links() || task.eval_negatives || task.scripted) return nullptr;
  return job_.graph.info().FindColumn(kListedColumns[Index(Split::kTest)]);
}

std::string Task::DefaultMetric() const {
  const std::optional<std::string> of_authors = GivenOption(job_.graph.info(), "metric");
  if (ListedPairs() != nullptr && of_authors) return *of_authors;
  if (spec_.scores_links()) {
    const TaskOptions& task = setup_.task;
    if (!spec_.link_relations.empty() || task.eval_negatives == TaskOptions::kAllNodes)
      return "mrr";
    const bool recommends = task.loss != LinkLoss::kSigmoid && IsBilinear(task.decoder) &&
                            !task.eval_negatives && seed_types()[0] != seed_types()[1];
    if (!spec_.timed) return recommends ? "recall@20" : "auc";
    // Few sources return after a moment, and those have many links, of which recall sees little.
    return recommends && PeriodOf(job_.graph.info(), Split::kTrain) ? "ndcg@10" : "mrr";
  }
  if (spec_.label_kind == LabelKind::kNumber) return "rmse";
  if (spec_.label_kind == LabelKind::kSeveral)
    return of_authors == "auc" && !listed_ ? "auc" : "micro-f1";
  const int64_t commonest = std::ranges::max(class_counts_);
  if (commonest <= kLargestBalancedShare * labelled_.total || spec_.classes == 1) return "accuracy";
  return spec_.classes == 2 ? "auc" : "macro-f1";
}

}  // namespace mqgnn
