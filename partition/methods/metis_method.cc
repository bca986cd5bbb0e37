#include "partition/methods/metis_method.h"

#include <fcntl.h>
#include <metis.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>

#include "common/base/error.h"
#include "partition/methods/rebalance.h"

namespace mqgnn {
namespace {

// Leaves the parts in `result`, and returns whether METIS succeeded.
bool CallMetis(const Adjacency& symmetric, const PartitionProblem& problem, idx_t* result) {
  // A constraint whose weights are all zero would divide by zero.
  idx_t constraints = problem.training.empty() ? 2 : 3;
  auto nodes = static_cast<idx_t>(symmetric.nodes());
  std::vector<idx_t> weights(symmetric.nodes() * constraints);
  for (int64_t node = 0; node < nodes; ++node) {
    weights[node * constraints] = 1;
    weights[node * constraints + 1] = static_cast<idx_t>(problem.stored.degree(node));
  }
  for (const int64_t node : problem.training) weights[node * constraints + 2] = 1;

  std::vector<idx_t> offsets(symmetric.offsets.begin(), symmetric.offsets.end());
  std::vector<idx_t> neighbors(symmetric.neighbors.begin(), symmetric.neighbors.end());
  std::array<idx_t, METIS_NOPTIONS> options{};
  METIS_SetDefaultOptions(options.data());
  options[METIS_OPTION_SEED] = static_cast<idx_t>(problem.seed % INT32_MAX);
  idx_t parts = problem.parts;
  idx_t cut = 0;
  return METIS_PartGraphKway(&nodes, &constraints, offsets.data(), neighbors.data(), weights.data(),
                             nullptr, nullptr, &parts, nullptr, nullptr, options.data(), &cut,
                             result) == METIS_OK;
}

// METIS takes over signals, prints to standard output, and may abort. A child process contains all
// that, and returns METIS's memory to the system when it ends.
Assignment RunInChild(const Adjacency& symmetric, const PartitionProblem& problem) {
  const size_t bytes = symmetric.nodes() * sizeof(idx_t);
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
      _exit(CallMetis(symmetric, problem, result.get()) ? 0 : 1);
    } catch (const std::bad_alloc&) {
      _exit(1);
    }
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    throw Error("METIS failed ({} {}), most likely for lack of memory; try --method hash or range",
                WIFSIGNALED(status) ? "signal" : "status",
                WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
  }
  return {result.get(), result.get() + symmetric.nodes()};
}

}  // namespace

Assignment ByMetis(const PartitionProblem& problem) {
  const Adjacency with_reverses = problem.directed ? Symmetrize(problem.stored) : Adjacency();
  const Adjacency& symmetric = problem.directed ? with_reverses : problem.stored;
  if (!std::in_range<idx_t>(symmetric.edges()) || !std::in_range<idx_t>(3 * symmetric.nodes())) {
    throw InputError("{} and {} are past the {}-bit limit of METIS; use --method hash or range",
                     FormatCount(symmetric.nodes(), "node"), FormatCount(symmetric.edges(), "edge"),
                     8 * sizeof(idx_t));
  }
  Assignment assignment =
      symmetric.edges() == 0 ? AssignParts("range", problem) : RunInChild(symmetric, problem);
  Rebalance(symmetric, problem.training, problem.parts, assignment);
  return assignment;
}

}  // namespace mqgnn
