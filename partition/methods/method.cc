#include "partition/methods/method.h"

#include "common/base/error.h"
#include "common/base/random.h"
#include "partition/edge_sorter.h"
#include "partition/methods/annealing.h"
#include "partition/methods/metis_method.h"
#include "partition/methods/presample.h"
#include "partition/methods/propagation.h"
#include "partition/methods/rebalance.h"
#include "partition/methods/stream_method.h"

namespace mqgnn {
namespace {

// Consecutive nodes of the input.
Assignment ByRange(const PartitionProblem& problem) {
  Assignment assignment;
  for (int part = 0; part < problem.parts; ++part) {
    assignment.resize(EvenShare(problem.stored.nodes(), problem.parts, part).end, part);
  }
  return assignment;
}

// A hash that is a bijection, so that the parts differ by at most one node.
Assignment ByHash(const PartitionProblem& problem) {
  const Permutation hash(problem.stored.nodes(), RandomKey::For(Purpose::kPartition, problem.seed));
  Assignment assignment(problem.stored.nodes());
  for (int64_t node = 0; node < problem.stored.nodes(); ++node) {
    assignment[node] = static_cast<int32_t>(hash(node) % problem.parts);
  }
  return assignment;
}

// The stored edges in both directions, without types, weights or loops.
Adjacency Simplify(const PartitionProblem& problem) {
  const auto scan = [&](const EdgeVisitor& visit) {
    problem.stored.Scan("adding reverse edges",
                        [&](const ListBlock& block) { visit(block.Edges(), {}); });
  };
  const std::array sets = {
      EdgeSet{.scan = scan, .count = problem.stored.edges(), .reverse_type = 0}};
  return SortEdges(sets, {.nodes = problem.stored.nodes()}, problem.workspace).adjacency;
}

template <Assignment (*kCut)(const Level&)>
Assignment ByEdges(const PartitionProblem& problem) {
  const bool as_stored = problem.simple && !problem.job;
  const Presample weighed =
      problem.job ? RunPresample(problem, *problem.job)
                  : Presample{.symmetric = as_stored ? Adjacency() : Simplify(problem)};
  const Level level{problem, as_stored ? problem.stored : weighed.symmetric, {}, weighed.work};
  Assignment assignment = kCut(level);
  if (problem.job) Anneal(level, assignment);
  Rebalance(level.graph, problem.splits, problem.parts, assignment);
  return assignment;
}

struct Method {
  const char* name;
  Assignment (*assign)(const PartitionProblem&);
};

constexpr std::array<Method, 4> kMethods = {{{"metis", ByEdges<ByMetis>},
                                             {"stream", ByEdges<ByStream>},
                                             {"hash", ByHash},
                                             {"range", ByRange}}};

}  // namespace

std::vector<std::string> MethodNames() {
  std::vector<std::string> names;
  names.reserve(kMethods.size());
  for (const Method& method : kMethods) names.emplace_back(method.name);
  return names;
}

std::string ChooseMethod(const PartitionProblem& problem) {
  const int64_t edges = problem.stored.edges() * (problem.simple ? 1 : 2);
  return MetisIsQuick(problem, problem.stored.nodes(), edges) ? "metis" : "stream";
}

Assignment AssignParts(const std::string& name, const PartitionProblem& problem) {
  if (problem.parts > problem.stored.nodes()) {
    throw InputError("cannot cut {} into {}; lower --parts",
                     FormatCount(problem.stored.nodes(), "node"),
                     FormatCount(problem.parts, "part"));
  }
  if (problem.parts == 1) return ByRange(problem);  // METIS would divide by zero.
  if (!problem.earlier.empty()) return ByEdges<ByEarlierParts>(problem);
  for (const Method& method : kMethods) {
    if (method.name == name) return method.assign(problem);
  }
  throw InputError("there is no partitioning method \"{}\"", name);
}

}  // namespace mqgnn
