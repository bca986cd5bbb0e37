// Tasks, and sets of examples.

#include "common/graph/held_out_links.h"
#include "common/tables/times.h"
#include "python/binding/bindings.h"
#include "python/binding/example_sets.h"
#include "python/binding/waiting.h"

namespace mqgnn {
namespace {

using HeldGraph = Held<OpenGraph>;
using HeldExamples = Held<const Examples>;
using HeldTask = Held<OpenTask>;

template <class Make>
HeldExamples MakeExamples(Make make) {
  return {Interruptibly(std::move(make))};
}

template <class T>
auto Setter(std::vector<T> ExampleList::* member) {
  return [member](ExampleList& list, const Given<T>& values) {
    (list.*member).assign(values.data(), values.data() + values.size());
  };
}

void BindList(nb::module_& module) {
  nb::class_<ExampleList>(module, "ExampleList")
      .def(nb::init<>())
      .def_rw("pairs", &ExampleList::pairs)
      .def_rw("negatives", &ExampleList::negatives)
      .def_rw("batch_size", &ExampleList::batch_size)
      .def_rw("own_times", &ExampleList::own_times)
      .def_rw("shared", &ExampleList::shared)
      .def("set_ordinals", Setter(&ExampleList::ordinals))
      .def("set_ends", Setter(&ExampleList::ends))
      .def("set_times", Setter(&ExampleList::times))
      .def("set_targets", Setter(&ExampleList::targets))
      .def("set_features", Setter(&ExampleList::features))
      .def("set_relations", Setter(&ExampleList::relations));
  module.def("listed", [](const HeldGraph& graph, const ExampleList& list) {
    return MakeExamples([=] { return Listed(*graph.shared, list); });
  });
}

// Of this rank's examples: their indices, the ordinals of each one's nodes in turn, where those
// start unless each has one, their classes, other labels, times and features.
nb::tuple Contents(const HeldGraph& graph, const HeldExamples& set) {
  const auto [seeds, ordinals] = Interruptibly([=] {
    Seeds all = set->Take(EveryItem(set->items()));
    const Rows rows = graph->job.graph.Read(all.nodes, kOrdinalColumn);
    if (all.readout.offsets.empty())
      return std::pair(std::move(all), Array<int64_t>::CopyOf(rows.As<int64_t>()));
    Array<int64_t> members(all.readout.entries.size());
    Array<double> times(all.pairs.size() / 2);
    for (int64_t at = 0; at < members.size(); ++at)
      members[at] = rows.As<int64_t>()[Index(all.readout.entries[at].column)];
    for (int64_t at = 0; at < times.size(); ++at) times[at] = all.times[Index(all.pairs[2 * at])];
    all.times = std::move(times);
    return std::pair(std::move(all), std::move(members));
  });
  return nb::make_tuple(ViewOf(Array<int64_t>::CopyOf(set->items().indices)), ViewOf(ordinals),
                        ViewOf(seeds.readout.offsets), ViewOf(seeds.labels), ViewOf(seeds.targets),
                        ViewOf(seeds.times), ViewOf(seeds.features));
}

void BindSets(nb::module_& module) {
  nb::class_<HeldExamples>(module, "Examples")
      .def_prop_ro("total", [](const HeldExamples& set) { return set->items().total; })
      .def_prop_ro("own", [](const HeldExamples& set) { return set->items().indices.size(); })
      .def_prop_ro("per_step", [](const HeldExamples& set) { return set->items().per_step; });
  module.def("split_nodes", [](const HeldGraph& graph, int type, size_t split, int64_t batch_size) {
    return MakeExamples(
        [=] { return NodesOfSplit(*graph.shared, type, kSplits.at(split), batch_size); });
  });
  module.def("split_graphs", [](const HeldGraph& graph, size_t split, int64_t batch_size) {
    return MakeExamples(
        [=] { return GraphsOfSplit(*graph.shared, kSplits.at(split), batch_size); });
  });
  module.def("split_edges", [](const HeldGraph& graph, size_t split, int64_t batch_size) {
    return MakeExamples([=] { return EdgesOfSplit(*graph.shared, kSplits.at(split), batch_size); });
  });
  module.def("parse_time", [](const HeldGraph& graph, const std::string& text) {
    return ParseTime(text, Clock::Of(graph->job.graph.info()).per_second);
  });
  module.def("contents", Contents);
}

void BindTask(nb::module_& module) {
  module.def("open_task", [](const HeldGraph& graph, const Settings& settings, bool own_loss) {
    TrainOptions options = settings.train;
    options.task.scripted = true;
    options.task.own_loss = own_loss;
    if (options.task.kind == TaskOptions::Kind::kLink &&
        !RelationsOfLinks(graph->job.graph.info()).empty()) {
      options.task.decoder = Head::kDistMult;  // It stands for the script's.
      if (!options.task.eval_negatives && options.task.metric == "auto")
        options.task.metric = "auc";
    }
    return HeldTask{Interruptibly(
        [graph, options] { return std::make_shared<OpenTask>(graph.shared, options); })};
  });
  module.def("require_metric_of_labels", [](const std::string& name, uint8_t kind) {
    Metric::Named(name).RequireFits({.label_kind = static_cast<LabelKind>(kind)});
  });
  nb::class_<HeldTask>(module, "Task")
      .def_prop_ro("seed_types", [](const HeldTask& open) { return open->task.seed_types(); })
      .def_prop_ro("metric", [](const HeldTask& open) { return open->task.metric().name; })
      .def_prop_ro("own_features",
                   [](const HeldTask& open) { return open->task.spec().own_features; })
      .def_prop_ro("description", [](const HeldTask& open) { return open->task.Describe(); })
      .def("require_metric",
           [](const HeldTask& open, const std::string& name, uint8_t kind) {
             ModelSpec spec = open->task.spec();
             spec.label_kind = static_cast<LabelKind>(kind);
             Metric::Named(name).RequireFits(spec);
             if (Metric::Named(name).ranks_all())
               throw InputError(
                   "--metric {} ranks all nodes by their vectors, and is for `mqgnn train`", name);
           })
      .def("link_baseline",
           [](const HeldTask& open, size_t split) {
             return Interruptibly([=, metric = open->task.metric()] {
               return open->task.BaselineScore(open->task.HeldOut(kSplits.at(split), metric),
                                               metric);
             });
           })
      .def("training",
           [](const HeldTask& open) {
             return HeldExamples{ExampleSet(open.shared, &open->task.training())};
           })
      .def("held_out_links", [](const HeldTask& open, size_t split, const std::string& name) {
        return MakeExamples([=, metric = open->task.MetricNamed(name)] {
          return LinksOfSplit(*open.shared, kSplits.at(split), metric);
        });
      });
}

}  // namespace

void BindExamples(nb::module_& module) {
  BindSets(module);
  BindList(module);
  BindTask(module);
}

}  // namespace mqgnn
