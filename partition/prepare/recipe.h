#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/graph/edge_data.h"
#include "common/graph/graph_info.h"
#include "common/tables/labels.h"
#include "common/tables/workspace.h"

namespace mqgnn {

using SplitShares = std::array<double, 3>;

// Among kGivenOptions, before the name of a column of features that a timed graph lacks. A model
// counts a constant in its place.
inline constexpr std::string_view kLacks = "lacks=";

// What a model remembers of the graph that it was trained on.
struct Fitted {
  struct Features {
    int64_t count = 0;
    std::vector<std::string> names;  // Empty if the input did not name them.
  };

  // From a run folder or a model file.
  static Fitted Read(const Path& run, const Workspace& workspace);

  const Transform* Find(std::string_view kind, std::string_view column = "") const {
    return FindTransform(transforms, kind, column);
  }

  std::string run;
  bool directed = false;
  std::map<std::string, Features> features;  // By column, without any vector of an encoder.
  std::string label_column;
  std::optional<KnownLabels> labels;
  std::optional<KnownLabels> edge_labels;
  std::vector<Transform> transforms;
};

// Which features get mean 0 and standard deviation 1.
enum class Scaling : uint8_t {
  kNone,
  kAuto,  // Those of tables, and of arrays with a large one; but for those of only 0 and 1.
  kAll,   // But for categories.
};

// How a graph that has been read becomes the one that is stored.
struct Recipe {
  bool directed = false;
  std::string self_loops = "drop";    // Or "keep", or "add".
  bool drops_all_loops = false;       // Those of events too.
  std::string fill_missing = "none";  // Or "mean", or "zero".
  Scaling scaling = Scaling::kAuto;
  Scaling edge_scaling = Scaling::kAuto;
  bool normalize_rows = false;
  bool float16 = false;
  bool binary = false;  // It needs Scaling::kAll.
  std::optional<SplitShares> split;
  std::optional<SplitShares> link_split;
  std::string link_type;
  std::string split_at;  // These two are as written, since their unit is that of the input.
  std::string label_delay;
  int64_t seed = 0;
  std::vector<std::string> options;  // Those to repeat for a newer graph, as NAME=VALUE.
  std::optional<Fitted> like;

  // Takes the transforms from a model.
  void Follow(Fitted model);
};

}  // namespace mqgnn
