#pragma once

#include <memory>
#include <span>
#include <string>

#include "partition/readers/graph_spec.h"
#include "partition/readers/node_set.h"

namespace mqgnn {

// Files with one value for each node, in order.

// Whether a text file's first line could be a heading as well as a node's: 0,1,2 as pandas numbers
// its columns, or a lone word that the other lines are not like.
bool MayStartWithHeading(const std::string& source, const Workspace& workspace);

// Whether the first line of the labels is just the name of their column.
bool StartsWithLabelHeading(const NodeSpec& spec, const Workspace& workspace);

// Empty lines included.
std::shared_ptr<TextSpool> ReadLines(const std::string& source, bool heading,
                                     const Workspace& workspace);

// Lines, or the numbers of an array.
std::shared_ptr<TextSpool> ReadValues(const std::string& source, bool heading,
                                      std::span<const std::string_view> usual,
                                      const Workspace& workspace);

// Lines, a vector in which a negative class is none, or a matrix of 0, 1 and NaN with a column per
// class.
LabelTexts ReadLabels(const NodeSpec& spec, bool heading, const Workspace& workspace);

}  // namespace mqgnn
