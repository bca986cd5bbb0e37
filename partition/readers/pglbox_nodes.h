#pragma once

#include "partition/readers/node_set.h"

// PGLBox's lists of nodes, whose lines are: type, id, and any number of slot:value,value.
namespace mqgnn {

// The types on the first lines of a source's first file, if it is such a list; and else none.
std::vector<std::string> PeekTypes(const std::string& source, const Workspace& workspace);

// Reads the nodes of the set's type from all of the sources. A line of a type that is not among the
// `known` is left out, with a warning from the set of the first.
void ReadTypedLines(const std::vector<std::string>& sources, const std::vector<std::string>& known,
                    Reading& reading, NodeSet& nodes);

}  // namespace mqgnn
