#pragma once

#include <string>
#include <vector>

#include "common/base/ids.h"

namespace mqgnn {

// How fast each rank can send to each other.
struct LinkTable {
  std::vector<std::string> hosts;           // By rank.
  std::vector<std::vector<double>> speeds;  // In GB/s, by sender and receiver.

  int size() const { return static_cast<int>(hosts.size()); }

  // From a text with a line for each rank: its host, and its speed to every rank. Throws InputError
  // that names `file` and the line.
  static LinkTable Parse(std::string_view text, const std::string& file, int ranks);

  // With typical speeds. `direct[a][b]` says whether two GPUs of one host have peer access.
  static LinkTable Assume(std::vector<std::string> hosts,
                          const std::vector<std::vector<bool>>& direct);
};

// The way of a key to its owner, in stages. Each is an all-to-all, after which a rank merges equal
// keys. `next[stage][rank][owner]` is where a rank then sends a key, perhaps to itself.
struct KeyRoutes {
  std::vector<std::vector<std::vector<Row>>> next;

  static KeyRoutes Direct(int ranks);

  // A host's keys for a rank elsewhere meet at the one with the fastest link to it, and so cross
  // once. Within a host, a key goes by a third rank where two hops take less time than one.
  static KeyRoutes Relayed(const LinkTable& links);
};

}  // namespace mqgnn
