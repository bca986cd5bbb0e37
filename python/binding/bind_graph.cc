#include "common/graph/edge_data.h"
#include "common/graph/hashed_columns.h"
#include "common/graph/held_out_links.h"
#include "common/graph/node_types.h"
#include "common/graph/packed_features.h"
#include "python/binding/bindings.h"
#include "python/binding/column_view.h"
#include "python/binding/waiting.h"

namespace mqgnn {
namespace {

using SharedGraph = std::shared_ptr<OpenGraph>;

SharedGraph Open(const Settings& settings) {
  return Interruptibly([options = settings.train.job] {
    SharedGraph graph = ShareWithoutWaiting(std::make_unique<OpenGraph>(World(), options));
    if (FindPacking(graph->job.graph.info()) != nullptr) {
      throw InputError(
          "the dataset was partitioned with --binary, so only `mqgnn train --binary` can read it");
    }
    return graph;
  });
}

nb::object ReadByOrdinal(const Held<OpenGraph>& held, const std::string& name,
                         const Given<int64_t>& given) {
  const GraphInfo& info = held->job.graph.info();
  const Column& column = info.GetColumn(name);
  std::vector<int64_t> ordinals(given.data(), given.data() + given.size());
  for (const int64_t ordinal : ordinals) {
    if (column.node_type != kAllTypes &&
        !Contains(OrdinalsOfType(info, column.node_type), Ordinal{ordinal}))
      throw InputError("a node is not of the type that has the column {}", name);
  }
  return ColumnView(info, column,
                    Interruptibly([graph = held.shared, name, asked = std::move(ordinals)] {
                      return graph->Read(graph->Find(asked), name);
                    }));
}

Numpy PartsByOrdinal(const Held<OpenGraph>& held) {
  return ViewOf(Interruptibly([graph = held.shared] {
    const DistGraph& whole = graph->job.graph;
    Array<int32_t> parts(whole.info().nodes());
    for (int64_t ordinal = 0; ordinal < parts.size(); ++ordinal)
      parts[ordinal] = whole.ranges().Owner(graph->Find({&ordinal, 1})[0]);
    return parts;
  }));
}

void BindDescription(nb::module_& module) {
  nb::class_<Column>(module, "Column")
      .def_ro("name", &Column::name)
      .def_ro("width", &Column::width)
      .def_prop_ro("ragged", [](const Column& column) { return column.ragged && !column.sparse(); })
      .def_ro("node_type", &Column::node_type)
      .def_ro("categories", &Column::categories)
      .def_prop_ro("label_kind", [](const Column& column) { return Index(column.label_kind()); });
  nb::class_<EdgeType>(module, "EdgeType")
      .def_ro("name", &EdgeType::name)
      .def_ro("source", &EdgeType::source)
      .def_ro("target", &EdgeType::target);
  nb::class_<GraphInfo>(module, "Info")
      .def_ro("fingerprint", &GraphInfo::fingerprint)
      .def_prop_ro("identity", &GraphInfo::identity)
      .def_ro("columns", &GraphInfo::columns, nb::rv_policy::copy)
      .def_ro("edge_columns", &GraphInfo::edge_columns, nb::rv_policy::copy)
      .def_prop_ro("relations", RelationsOfLinks)
      .def("edge_features_of",
           [](const GraphInfo& info, int type) { return EdgeFields(info, type).features; })
      .def_ro("node_types", &GraphInfo::node_types)
      .def_ro("edge_types", &GraphInfo::edge_types, nb::rv_policy::copy)
      .def_ro("weighted", &GraphInfo::weighted)
      .def_prop_ro("timed", &GraphInfo::timed)
      .def_prop_ro("hashed",
                   [](const GraphInfo& info) {
                     std::vector<std::string> columns;
                     for (const Transform& each : info.transforms) {
                       if (each.kind == kHashedColumns) columns.push_back(each.column);
                     }
                     return columns;
                   })
      .def_prop_ro("edge_feature_width", &GraphInfo::edge_feature_width)
      .def_prop_ro("edges", &GraphInfo::edges)
      .def_prop_ro("type_starts", [](const GraphInfo& info) {
        std::vector<int64_t> starts = {0};
        for (int type = 0; type < CountNodeTypes(info); ++type)
          starts.push_back(OrdinalsOfType(info, type).end);
        return starts;
      });
}

}  // namespace

void BindGraph(nb::module_& module) {
  using Graph = Held<OpenGraph>;
  BindDescription(module);
  nb::class_<Settings>(module, "Settings")
      .def(nb::init<const std::map<std::string, std::string>&>())
      .def_ro("toml", &Settings::toml)
      .def("total_steps", [](const Settings& settings, int64_t per_epoch) {
        return settings.train.run.TotalSteps(per_epoch);
      });
  module.def("open_graph", [](const Settings& settings) { return Graph{Open(settings)}; });
  nb::class_<Graph>(module, "Graph")
      .def_prop_ro("info", [](const Graph& graph) { return graph->job.graph.info(); })
      .def_prop_ro("threads", [](const Graph& graph) { return graph->job.resources.threads; })
      .def_prop_ro("memory", [](const Graph& graph) { return graph->job.memory.left(); })
      .def_prop_ro("local_rank", [](const Graph& graph) { return graph->job.resources.local_rank; })
      .def("read", ReadByOrdinal)
      .def("ids",
           [](const Graph& graph, const std::string& column, const Given<int64_t>& given) {
             return Interruptibly(
                 [=, ordinals = std::vector(given.data(), given.data() + given.size())] {
                   return graph->job.graph.UserIds(graph->Find(ordinals), column);
                 });
           })
      .def("parts", PartsByOrdinal);
}

}  // namespace mqgnn
