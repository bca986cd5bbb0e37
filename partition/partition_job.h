#pragma once

#include <optional>
#include <string>

#include "common/base/options.h"
#include "partition/methods/method.h"
#include "partition/prepare/recipe.h"
#include "partition/readers/graph_spec.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// What `mqgnn partition` is asked to do.
struct PartitionJob {
  void Declare(Options& options);

  // Throws for options of the cut that contradict each other.
  void CheckMethod(const Options& options) const;

  // Whether INPUT is a dataset. Then it throws if an option would have it read or prepared anew.
  bool Repartitions(const Options& options) const;

  // Completes the recipe from --like, and says which files and columns make up the graph.
  GraphSpec Resolve(Options& options, const Workspace& workspace);

  std::string input;
  std::string output;
  bool overwrite = false;

  NodeSpec nodes;
  EdgeSpec edges;
  std::string schema;
  std::string header = "auto";
  ReadOptions reading;
  StreamOptions stream;

  Recipe recipe;
  std::string like;
  std::string columns;
  std::string store_files;
  std::string encoded_by;
  std::string merge_weights = "none";
  bool standardize = false;
  bool no_standardize = false;

  int64_t parts = 1;
  std::string method = "auto";
  std::string assignment;
  std::string keep_parts;
  bool presample = false;
  SampledJob sampled;

  std::optional<int64_t> memory;
  std::optional<int64_t> threads;
  std::string tmp_dir;

 private:
  void DeclareInput(Options& options);
  void DeclareTransforms(Options& options);
  void FollowRun(Options& options, const Workspace& workspace);
  void CompleteRecipe(const Options& options);
  void Override(const Options& options, GraphSpec& spec, const Workspace& workspace) const;
  void OverrideTypes(const Options& options, GraphSpec& spec) const;
};

}  // namespace mqgnn
