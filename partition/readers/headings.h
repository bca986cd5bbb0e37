#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mqgnn {

// What the name of a column or a file says about its content.

// In lower case, without digits and marks: user and id for userId, USER_ID or user-id-2.
std::vector<std::string> WordsOf(std::string_view name);

// Ids of anything, or the numbers that pandas, R and Spark give to rows.
bool NamesIdsOrRows(std::string_view heading);

// Such as type and relation, and the headings that graph databases give the types of edges.
bool NamesEdgeTypes(std::string_view heading);

// Whether they are two roles of one kind of node, as sender and receiver are, and not user and
// film.
bool NameOneKind(std::string_view source, std::string_view target);

}  // namespace mqgnn
