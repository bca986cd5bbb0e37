#pragma once

#include <string>

#include "partition/input_graph.h"

namespace mqgnn {

// Passes a text for each node, in order. May be called more than once.
using TextScan = std::function<void(const std::function<void(std::string_view)>&)>;

NodeColumn TextColumn(std::string name, const TextScan& scan);

// Stored as 64-bit integers where that changes none of them, and else as text.
NodeColumn IdColumn(std::string name, const TextScan& scan);

}  // namespace mqgnn
