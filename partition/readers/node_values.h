#pragma once

#include <span>

#include "partition/readers/node_set.h"

// Files with one value for each node, in order.
namespace mqgnn {

// Empty lines included.
std::shared_ptr<TextSpool> ReadLines(const std::string& source, const Workspace& workspace);

// Lines, or the numbers of an array.
std::shared_ptr<TextSpool> ReadValues(const std::string& source,
                                      std::span<const std::string_view> usual,
                                      const Workspace& workspace);

// Lines, a vector in which a negative class is none, or a matrix of 0 and 1 with a column per
// class.
LabelTexts ReadLabels(const std::string& source, const std::string& kind,
                      const Workspace& workspace);

}  // namespace mqgnn
