#pragma once

#include "partition/methods/level.h"

namespace mqgnn {

// Both methods stop at a cut that no single move improves within the balance. This goes on from
// there, by simulated annealing on whole clusters. It keeps the result only if the cut weighs less
// and the parts are as even, and does nothing where the clusters' graph would not fit in memory.
void Anneal(const Level& level, Assignment& assignment);

}  // namespace mqgnn
