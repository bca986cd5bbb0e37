#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/base/options.h"
#include "trainer/job/job.h"

namespace mqgnn {

// A user's list of nodes or of pairs, which only the first rank's host need have.
struct NodeListFile {
  std::string file;
  std::string id_column;
  std::string source_column;
  std::string target_column;
  std::string encoding;
  Path scratch;

  void Declare(Options& options);  // All but the file.
};

// A collective: the node of each line, or with two `types` its source and then its target, on every
// rank. Throws InputError for an id that no node of that type has, or several do.
std::vector<NodeId> FindListedNodes(const Job& job, const NodeListFile& list,
                                    std::span<const int> types);

}  // namespace mqgnn
