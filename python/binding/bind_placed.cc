// What the loaders of PyTorch Geometric's kind need beside a Feed.

#include "common/base/chunks.h"
#include "common/base/host.h"
#include "common/graph/node_types.h"
#include "python/binding/bindings.h"
#include "python/binding/feed.h"
#include "python/binding/given_seeds.h"
#include "python/binding/waiting.h"

namespace mqgnn {
namespace {

// The types of its ends, their numbers, and any times and weights.
using GivenEdges =
    std::tuple<int, int, Given<int64_t>, Given<int64_t>, Given<double>, Given<float>>;

Held<OpenGraph> OpenLists(const std::vector<int64_t>& nodes, const std::vector<GivenEdges>& given,
                          int threads) {
  std::vector<EdgeList> lists;
  for (const auto& [source, target, sources, targets, times, weights] : given) {
    if (std::min(source, target) < 0 || std::max(source, target) >= std::ssize(nodes))
      throw InputError("an edge type joins a type of node that the graph does not have");
    RequireSize(targets.size(), std::ssize(SpanOf(sources)), "targets of edges");
    if (times.size() > 0) RequireSize(times.size(), std::ssize(SpanOf(sources)), "times of edges");
    if (weights.size() > 0) RequireSize(weights.size(), std::ssize(SpanOf(sources)), "weights");
    lists.push_back(
        {source, target, SpanOf(sources), SpanOf(targets), SpanOf(times), SpanOf(weights)});
  }
  const nb::gil_scoped_release released;
  return {std::make_shared<OpenGraph>(
      ListedGraph::Of(nodes, lists),
      Resources{.local_ranks = {0}, .threads = threads, .memory = AvailableMemory()})};
}

// Where each target's edges start, and their sources' numbers, in the order of EdgeNumbers.
std::pair<Numpy, Numpy> ListEdges(const Held<OpenGraph>& held, int type) {
  const auto lists = Interruptibly([open = held.shared, type] {
    const DistGraph& graph = open->job.graph;
    const std::vector<EdgeType> types = EdgeTypesOf(graph.info());
    const Array<int64_t>& starts = open->edge_numbers().at(type).starts;
    const int64_t first_source = OrdinalsOfType(graph.info(), types[type].source).begin;
    SampleOptions all{.by_type = std::vector(types.size(), 0), .placed = true};
    all.by_type[type] = kAllNeighbors;
    Array<int64_t> sources(starts[starts.size() - 1]);
    int64_t* next = sources.data();
    for (const Range some : Chunks(OrdinalsOfType(graph.info(), types[type].target), 8192)) {
      const Neighbors listed = graph.Sample(Within(open->by_ordinal(), some), all);
      const Rows ordinals = open->Read(listed.sources, std::string(kOrdinalColumn));
      for (const int64_t ordinal : ordinals.As<int64_t>()) *next++ = ordinal - first_source;
    }
    return std::pair(Array<int64_t>::CopyOf(starts), std::move(sources));
  });
  return {ViewOf(lists.first), ViewOf(lists.second)};
}

void Give(const Held<GivenSeeds>& seeds, const Held<OpenGraph>& graph,
          const Given<int64_t>& ordinals, const Given<int64_t>& salts, const Given<double>& times) {
  const int64_t count = std::ssize(SpanOf(ordinals));
  RequireSize(salts.size(), count, "salts");
  if (times.size() > 0) RequireSize(times.size(), count, "times");
  const nb::gil_scoped_release released;
  seeds->Give({.count = count,
               .nodes = Array<NodeId>::CopyOf(graph->Find(SpanOf(ordinals))),
               .times = Array<double>::CopyOf(SpanOf(times)),
               .salts = Array<int64_t>::CopyOf(SpanOf(salts))});
}

nb::tuple ByType(const Held<Delivery>& batch) {
  nb::list nodes;
  nb::list edges;
  nb::list lent;
  for (const auto& [numbers, trees, per_hop] : batch->by_type.nodes)
    nodes.append(nb::make_tuple(ViewOf(numbers), ViewOf(trees), per_hop));
  const auto bytes = [](const Array<std::byte>& data) {
    return ViewOf(data.owner(), data.data(), DType::Of<uint8_t>(), {data.size()});
  };
  for (const auto& [ends, numbers, data, weights, per_hop] : batch->by_type.edges) {
    edges.append(nb::make_tuple(ViewOf(ends, {2, numbers.size()}), ViewOf(numbers), bytes(data),
                                ViewOf(weights), per_hop));
  }
  for (const Array<std::byte>& rows : batch->lent) lent.append(bytes(rows));
  return nb::make_tuple(nodes, edges, lent);
}

void Lend(BatchForm& form, bool of_edges, int type, const Given<uint8_t, 2>& rows) {
  form.lent.push_back({of_edges, type, reinterpret_cast<const std::byte*>(rows.data()),
                       static_cast<int64_t>(rows.shape(0)), static_cast<int64_t>(rows.shape(1))});
}

}  // namespace

void BindPlaced(nb::module_& module) {
  nb::class_<PlacedRules>(module, "PlacedRules")
      .def(nb::init<>())
      .def_rw("fanouts", &PlacedRules::fanouts)
      .def_rw("disjoint", &PlacedRules::disjoint)
      .def_rw("induced", &PlacedRules::induced)
      .def_rw("replace", &PlacedRules::replace)
      .def_rw("latest", &PlacedRules::latest)
      .def_rw("by_weight", &PlacedRules::by_weight)
      .def_rw("walk", &PlacedRules::walk)
      .def_rw("weights", &PlacedRules::weights)
      .def_rw("columns", &PlacedRules::columns);
  nb::class_<Held<GivenSeeds>>(module, "GivenSeeds")
      .def("__init__",
           [](Held<GivenSeeds>* self) { new (self) Held{std::make_shared<GivenSeeds>()}; })
      .def_prop_ro("examples",
                   [](const Held<GivenSeeds>& seeds) { return Held<const Examples>{seeds.shared}; })
      .def("give", Give)
      .def("close", [](const Held<GivenSeeds>& seeds) { seeds->Close(); });
  module.def("open_lists", OpenLists);
  module.def("list_edges", ListEdges);
  module.def("by_type", ByType);
  module.def("lend", Lend);
}

}  // namespace mqgnn
