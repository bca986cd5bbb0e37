#pragma once

#include <string>
#include <string_view>

#include "common/base/files.h"
#include "common/base/format.h"
#include "common/graph/graph_info.h"

// The names of a dataset's files, shared by its writer and its reader. See docs/formats.md.
namespace mqgnn {

inline constexpr std::string_view kManifestFile = "manifest.json";
inline constexpr std::string_view kNodeType = "node";
inline constexpr std::string_view kEdgeType = "edge";

inline constexpr std::string_view kOffsetsFile = "edge.offsets.npy";
inline constexpr std::string_view kSlotsFile = "edge.slots.npy";
inline constexpr std::string_view kEdgeTypesFile = "edge.column.type.npy";
inline constexpr std::string_view kEdgeWeightsFile = "edge.column.weight.npy";
inline constexpr std::string_view kHaloNodesFile = "node.halo.nodes.npy";
inline constexpr std::string_view kHaloOrdinalsFile = "node.halo.ordinals.npy";
inline constexpr std::string_view kHaloDegreesFile = "node.halo.degrees.npy";

inline Path PartFolder(const Path& dataset, int part) { return dataset / Format("part-{}", part); }

inline std::string ColumnFile(std::string_view column) {
  return Format("node.column.{}.npy", column);
}

inline std::string EdgeColumnFile(std::string_view column) {
  return Format("edge.column.{}.npy", column);
}

inline std::string ColumnOffsetsFile(std::string_view column) {
  return Format("node.column.{}.offsets.npy", column);
}

inline std::string SplitNodesFile(Split split) {
  return Format("node.{}.nodes.npy", kSplitNames[Index(split)]);
}

inline std::string SplitIndicesFile(Split split) {
  return Format("node.{}.indices.npy", kSplitNames[Index(split)]);
}

}  // namespace mqgnn
