#pragma once

#include <array>
#include <span>
#include <string_view>

// What other tools call the arrays of a graph, as files in a folder or members of an archive.
namespace mqgnn {

inline constexpr auto kEdgeNames =
    std::to_array<std::string_view>({"edge_index", "edges", "adj", "adj_matrix", "adjacency"});
inline constexpr auto kWeightNames =
    std::to_array<std::string_view>({"edge_weight", "edge_weights", "weights"});
inline constexpr auto kEdgeFeatureNames =
    std::to_array<std::string_view>({"edge_attr", "edge_feat", "edge_features"});
inline constexpr auto kTimeNames =
    std::to_array<std::string_view>({"edge_time", "edge_times", "t"});
inline constexpr auto kFeatureNames = std::to_array<std::string_view>(
    {"features", "node_features", "x", "feat", "node_feat", "attr", "attr_matrix"});
inline constexpr auto kLabelNames =
    std::to_array<std::string_view>({"labels", "node_labels", "y", "label", "node_label"});
inline constexpr auto kGraphIdNames = std::to_array<std::string_view>({"graph_ids", "batch"});
inline constexpr auto kTrainNames = std::to_array<std::string_view>(
    {"train_idx", "train_mask", "train_masks", "train_index", "idx_train", "train_nodes", "train"});
inline constexpr auto kValidNames = std::to_array<std::string_view>(
    {"valid_idx", "valid_mask", "valid_masks", "valid_index", "idx_valid", "valid_nodes", "valid",
     "val_idx", "val_mask", "val_masks", "val_index", "idx_val", "val_nodes", "val", "validation"});
inline constexpr auto kTestNames = std::to_array<std::string_view>(
    {"test_idx", "test_mask", "test_masks", "test_index", "idx_test", "test_nodes", "test"});
inline constexpr std::array<std::span<const std::string_view>, 3> kSplitArrayNames = {
    kTrainNames, kValidNames, kTestNames};

}  // namespace mqgnn
