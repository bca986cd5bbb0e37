#pragma once

#include <array>
#include <string_view>

// What other tools call the arrays of a graph, as files in a folder or members of an archive.
namespace mqgnn {

inline constexpr auto kEdgeNames =
    std::to_array<std::string_view>({"edge_index", "edges", "adj", "adj_matrix", "adjacency"});
inline constexpr auto kWeightNames =
    std::to_array<std::string_view>({"edge_weight", "edge_weights", "weights"});
inline constexpr auto kFeatureNames = std::to_array<std::string_view>(
    {"features", "node_features", "x", "feat", "node_feat", "attr", "attr_matrix"});
inline constexpr auto kLabelNames =
    std::to_array<std::string_view>({"labels", "node_labels", "y", "label", "node_label"});
inline constexpr auto kGraphIdNames = std::to_array<std::string_view>({"graph_ids", "batch"});
inline constexpr std::array<std::array<std::string_view, 6>, 3> kSplitArrayNames = {{
    {"train_idx", "train_mask", "train_masks", "train_index", "idx_train", "train"},
    {"valid_idx", "valid_mask", "val_masks", "val_idx", "val_mask", "idx_val"},
    {"test_idx", "test_mask", "test_masks", "test_index", "idx_test", "test"},
}};

}  // namespace mqgnn
