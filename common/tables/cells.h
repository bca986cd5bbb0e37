#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/graph/graph_info.h"

// What the text of a table's cell may mean.
namespace mqgnn {

bool IsMissing(std::string_view cell);  // Empty, NA, null and the like.

// A number, or true or false.
std::optional<double> ParseCell(std::string_view cell, bool decimal_comma);

// Digits with the marks of some locale or spreadsheet format, which only the user can interpret.
bool IsNearNumber(std::string_view cell);

// Such as 1,234 or 1.234 for that `mark`, which may as well separate thousands as decimals.
bool MayGroupThousands(std::string_view cell, char mark);

bool IsBracketed(std::string_view cell);

// The items between any of the `separators`, without brackets around them all and quotes around
// each.
std::vector<std::string_view> SplitList(std::string_view cell, std::string_view separators);

// Appends the numbers of a list, if that is all it has. Spark's (3,[0,2],[5,7]) is 5, 0, 7.
bool ParseList(std::string_view cell, std::vector<float>& out);

bool IsSparseVector(std::string_view cell);

// The integer that floating point has made 2.0 or 1e+05 of, as its digits. Nothing for any other
// text, and for a number that has lost digits.
std::optional<std::string> WholeNumberIn(std::string_view cell);

std::optional<Split> SplitNamed(std::string_view word);  // train, val and so on.

// What shows that an export has spoilt this id. Empty for a sound one.
std::string_view DamageOf(std::string_view id);

}  // namespace mqgnn
