#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace mqgnn {

// Labels that may be meant in two ways. Each throws, naming the option that settles it. `counts`
// has the rows that have each text.
using LabelCounts = std::map<std::string_view, int64_t>;

// For one class each: a mark for no label such as -1 or unknown, and quantities such as prices.
void RequirePlainClasses(const std::string& origin, const LabelCounts& counts);

// For several classes each: such a mark, and lists of quantities.
void RequirePlainLists(const std::string& origin, const LabelCounts& counts);

// Says so of that text, which would otherwise be of the `kind` that --label-kind names.
[[noreturn]] void RefuseLabelMark(const std::string& origin, std::string_view mark,
                                  std::string_view kind);

// Refuses 1 beside 01, and with `of_words` also Yes beside yes.
void RequireOneSpelling(const std::string& origin, const LabelCounts& counts, bool of_words);

}  // namespace mqgnn
