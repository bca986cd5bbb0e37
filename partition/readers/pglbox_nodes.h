#pragma once

#include <set>

#include "partition/readers/node_set.h"

// PGLBox's lists of nodes, whose lines are: type, id, and any number of slot:value,value.
namespace mqgnn {

// Whether a source's first line is one of these.
bool StartsWithTypedLines(const std::string& source, const Workspace& workspace);

// The first word of each line, up to a thousand different ones.
std::set<std::string, std::less<>> ListTypes(const std::vector<std::string>& sources,
                                             const Workspace& workspace);

// Reads the nodes of the set's type from all of the sources. A line of a type that is not among the
// `known` is left out, with a warning from the set of the first.
void ReadTypedLines(const std::vector<std::string>& sources, const std::vector<std::string>& known,
                    Reading& reading, NodeSet& nodes);

}  // namespace mqgnn
