#pragma once

#include <map>
#include <span>
#include <string>

#include "trainer/run/report/step_record.h"

namespace mqgnn {

// A run's options by their long names, as text.
using RunSettings = std::map<std::string, std::string>;

// One sentence: what limits the speed of these ranks, and the option to try, in backquotes. It is
// empty if no step was timed.
std::string NameBottleneck(std::span<const StepTotals> ranks, const RunSettings& settings);

}  // namespace mqgnn
