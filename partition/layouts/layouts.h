#pragma once

#include <string>

#include "partition/readers/graph_spec.h"

// The ways in which other tools and users lay out a graph in files.
namespace mqgnn {

// What a file, a glob or a folder holds. Throws, saying what was looked for, if it is no graph.
GraphSpec Recognize(const std::string& input, const Workspace& workspace);

// Gives a graph without types two types of node if its edges' spec names two, or their table's
// headings do, as those of RecBole and Neo4j may.
void InferTypes(GraphSpec& spec, const Workspace& workspace);

// Files are looked for in `folder`, or if that is empty, beside the schema.
GraphSpec ReadSchema(const Path& file, const Path& folder);

// The layouts behind Recognize.
GraphSpec ReadOgbFolder(const Path& raw, const Workspace& workspace);
GraphSpec ReadDglFolder(const Path& meta, const Workspace& workspace);
GraphSpec ReadNamedArrays(const Path& archive, const Workspace& workspace);
std::optional<GraphSpec> FindPglboxFolder(const Path& folder, const Workspace& workspace);
GraphSpec ReadNamedFiles(const Path& folder, const Workspace& workspace);

// Throws, starting with `where`, unless it is keep or merge.
void RequireRepeats(const std::string& value, std::string_view where);

// Types' names become parts of files' names. Throws, starting with `where`, unless it is fit to.
std::string RequireTypeName(std::string name, std::string_view where);

}  // namespace mqgnn
