#include "partition/methods/method.h"

#include "common/base/error.h"
#include "common/base/random.h"
#include "partition/methods/metis_method.h"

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

struct Method {
  const char* name;
  Assignment (*assign)(const PartitionProblem&);
};

constexpr std::array<Method, 3> kMethods = {
    {{"metis", ByMetis}, {"hash", ByHash}, {"range", ByRange}}};

}  // namespace

std::vector<std::string> MethodNames() {
  std::vector<std::string> names;
  names.reserve(kMethods.size());
  for (const Method& method : kMethods) names.emplace_back(method.name);
  return names;
}

Assignment AssignParts(const std::string& name, const PartitionProblem& problem) {
  if (problem.parts > problem.stored.nodes()) {
    throw InputError("cannot cut {} into {}; lower --parts",
                     FormatCount(problem.stored.nodes(), "node"),
                     FormatCount(problem.parts, "part"));
  }
  if (problem.parts == 1) return ByRange(problem);  // METIS would divide by zero.
  for (const Method& method : kMethods) {
    if (method.name == name) return method.assign(problem);
  }
  throw InputError("there is no partitioning method \"{}\"", name);
}

}  // namespace mqgnn
