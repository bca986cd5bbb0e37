#pragma once

#include "common/base/files.h"
#include "partition/input_graph.h"

namespace mqgnn {

// Reads a folder with edge_index.npy and, where present, features.npy, labels.npy and
// {train,valid,test}_idx.npy. Arrays may have any number type, order and byte order.
InputGraph ReadNpyFolder(const Path& folder);

// Gives `graph` the features in a .npy file with one row per node.
void AttachNpyFeatures(const Path& path, InputGraph& graph);

}  // namespace mqgnn
