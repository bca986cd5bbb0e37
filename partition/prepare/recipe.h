#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/graph/graph_info.h"
#include "partition/workspace.h"

namespace mqgnn {

using SplitShares = std::array<double, 3>;

// What a model remembers of the graph that it was trained on.
struct Fitted {
  std::string run;
  int64_t features = 0;
  std::vector<std::string> feature_names;  // Empty if the input did not name them.
  std::vector<std::string> label_names;
  std::vector<Transform> transforms;

  const Transform* Find(std::string_view kind) const;  // Null if absent.
};

// How a graph that has been read becomes the one that is stored.
struct Recipe {
  bool directed = false;
  std::string self_loops = "drop";    // Or "keep", or "add".
  std::string fill_missing = "none";  // Or "mean", or "zero".
  bool standardize = false;
  bool normalize_rows = false;
  bool float16 = false;
  bool binary = false;              // It needs `standardize`.
  std::string categorical_columns;  // Those of the run that it follows.
  std::optional<SplitShares> split;
  std::optional<SplitShares> link_split;
  std::string link_type;
  int64_t seed = 0;
  std::optional<Fitted> like;

  // Takes the direction and the transforms from a run folder or a model file.
  void Follow(const Path& run, const Workspace& workspace);
};

}  // namespace mqgnn
