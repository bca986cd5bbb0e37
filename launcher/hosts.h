#pragma once

#include <string>
#include <vector>

#include "common/base/files.h"

namespace mqgnn {

struct Host {
  std::string name;
  int64_t slots = 1;  // The ranks that it is meant for.

  // Whether the name stands for the host of this process.
  bool IsLocal() const;
  bool operator==(const Host&) const = default;
};

// In all three, a host that is named twice gets the sum of its slots.

// NAME or NAME:SLOTS, joined by commas.
std::vector<Host> ParseHosts(const std::string& list);

// One host a line, as NAME, NAME:SLOTS or NAME slots=SLOTS.
std::vector<Host> ReadHostfile(const Path& file);

// `names` has one a line, and `tasks` is empty or like SLURM_TASKS_PER_NODE: 2(x3),1.
std::vector<Host> SlurmHosts(const std::string& names, const std::string& tasks);

// How many of the ranks each host gets: in proportion to its slots, and earlier hosts first.
std::vector<int64_t> PlaceRanks(const std::vector<Host>& hosts, int64_t ranks);

// The parts of each server, from those that each could serve. Every part must be among them.
std::vector<std::vector<int>> AssignParts(const std::vector<std::vector<int>>& available,
                                          int parts);

}  // namespace mqgnn
