#include "partition/methods/metis_method.h"

#include <fcntl.h>
#include <metis.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <memory>

#include "common/base/error.h"
#include "common/base/random.h"

namespace mqgnn {
namespace {

// What METIS takes where its coarser graphs keep most of the edges, as on graphs with hubs.
constexpr int64_t kMetisBytesPerEdge = 96;
constexpr int64_t kMetisBytesPerNode = 320;
constexpr int64_t kQuickEdges = 4'000'000;
constexpr double kLargestSum = 0x1p29;  // Of weights, with room for rounding them up.

int64_t MetisBytes(int64_t nodes, int64_t edges) {
  return nodes * kMetisBytesPerNode + edges * kMetisBytesPerEdge;
}

struct MetisEdges {
  std::vector<idx_t> offsets{0};
  std::vector<idx_t> neighbors;
  std::vector<idx_t> weights;  // Empty if all are 1.
};

MetisEdges LoadEdges(const Level& level, int64_t most) {
  const Adjacency& graph = level.graph;
  const bool weighted = graph.weights || graph.edges() > most;
  double total = 0;
  if (weighted) {
    graph.Scan("weighing edges", [&](const ListBlock& block) {
      for (int64_t at = 0; at < std::ssize(block.neighbors); ++at) total += block.weight(at);
    });
  }
  // An edge below the threshold stays with the chance of its share of it, and then weighs that.
  const double threshold = graph.edges() > most ? total / static_cast<double>(most) : 0;
  const double unit = std::max({1.0, threshold / 8, total / kLargestSum});
  const RandomKey key = RandomKey::For(Purpose::kPartition, level.problem.seed);
  MetisEdges edges;
  edges.neighbors.reserve(std::min(graph.edges(), most));
  graph.Scan("loading edges for METIS", [&](const ListBlock& block) {
    for (int64_t node = block.nodes.begin; node < block.nodes.end; ++node) {
      for (auto [at, end] = block.span(node); at < end; ++at) {
        const int64_t other = block.neighbors[at];
        const double weight = block.weight(at);
        if (weight < threshold &&
            key.With(std::min(node, other)).Uniform(std::max(node, other)) * threshold >= weight) {
          continue;
        }
        edges.neighbors.push_back(static_cast<idx_t>(other));
        if (!weighted) continue;
        edges.weights.push_back(static_cast<idx_t>(std::ceil(std::max(weight, threshold) / unit)));
      }
      edges.offsets.push_back(static_cast<idx_t>(edges.neighbors.size()));
    }
  });
  return edges;
}

// Leaves the parts in `result`, and returns whether METIS succeeded.
bool CallMetis(const Level& level, int64_t most_edges, idx_t* result) {
  const Load total = level.Total();
  const auto each = [](const Load& load) {
    return std::array<int64_t, 3>{load.nodes, load.edges, load.train};
  };
  auto nodes = static_cast<idx_t>(level.graph.nodes());
  std::vector<idx_t> weights;
  for (int64_t node = 0; node < nodes; ++node) {
    for (int i = 0; const int64_t sum : each(total)) {
      const int64_t load = each(level.LoadOf(node))[i++];
      // A constraint whose weights are all zero would divide by zero.
      if (sum > 0) weights.push_back(static_cast<idx_t>(CeilDiv(load, CeilDiv(sum, 1 << 30))));
    }
  }
  auto constraints = static_cast<idx_t>(weights.size() / nodes);
  MetisEdges edges = LoadEdges(level, most_edges);
  idx_t parts = level.problem.parts;
  if (edges.neighbors.empty()) {
    for (int64_t node = 0; node < nodes; ++node)
      result[node] = static_cast<idx_t>(node * parts / nodes);
    return true;
  }
  std::array<idx_t, METIS_NOPTIONS> options{};
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_SEED] = static_cast<idx_t>(level.problem.seed % INT32_MAX);
  idx_t cut = 0;
  return METIS_PartGraphKway(&nodes, &constraints, edges.offsets.data(), edges.neighbors.data(),
                             weights.data(), nullptr,
                             edges.weights.empty() ? nullptr : edges.weights.data(), &parts,
                             nullptr, nullptr, options.data(), &cut, result) == METIS_OK;
}

// METIS takes over signals, prints to standard output, and may abort. A child process contains all
// that, and returns METIS's memory to the system when it ends.
Assignment RunInChild(const Level& level, int64_t most_edges) {
  const size_t bytes = level.graph.nodes() * sizeof(idx_t);
  void* shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw Error("cannot allocate for METIS: {}", LastSystemError());
  const std::shared_ptr<idx_t> result(static_cast<idx_t*>(shared),
                                      [bytes](idx_t* memory) { munmap(memory, bytes); });
  const pid_t child = fork();
  if (child < 0) throw Error("cannot start a process for METIS: {}", LastSystemError());
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    try {
      _exit(CallMetis(level, most_edges, result.get()) ? 0 : 1);
    } catch (const std::exception&) {
      _exit(1);
    }
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    throw Error(
        "METIS failed ({} {}), most likely for lack of memory; use --method stream, or lower "
        "--memory",
        WIFSIGNALED(status) ? "signal" : "status",
        WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
  }
  return {result.get(), result.get() + level.graph.nodes()};
}

void RequireIndices(int64_t nodes, int64_t edges) {
  if (std::in_range<idx_t>(edges) && std::in_range<idx_t>(3 * nodes)) return;
  throw InputError("{} and {} are past the {}-bit limit of METIS; use --method stream",
                   FormatCount(nodes, "node"), FormatCount(edges, "edge"), 8 * sizeof(idx_t));
}

}  // namespace

bool MetisIsQuick(const PartitionProblem& problem, int64_t nodes, int64_t edges) {
  return std::max(nodes, edges) <= kQuickEdges &&
         MetisBytes(nodes, edges) <= problem.workspace.Spare(problem.stored.nodes());
}

Assignment ByMetis(const Level& level) {
  const Adjacency& graph = level.graph;
  RequireIndices(graph.nodes(), graph.edges());
  level.problem.workspace.Spare(graph.nodes(), MetisBytes(graph.nodes(), graph.edges()),
                                " for METIS, where --method stream needs less");
  return RunInChild(level, graph.edges());
}

Assignment ByMetisOnSample(const Level& level) {
  const int64_t nodes = level.graph.nodes();
  RequireIndices(nodes, 0);
  const int64_t spare = level.problem.workspace.Spare(
      level.problem.stored.nodes(), MetisBytes(nodes, 4 * nodes), " for that many parts");
  const int64_t fitting = (spare - MetisBytes(nodes, 0)) / kMetisBytesPerEdge;
  return RunInChild(level,
                    std::min({fitting, std::max(kQuickEdges, 16 * nodes), int64_t{1} << 29}));
}

}  // namespace mqgnn
