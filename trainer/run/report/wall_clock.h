#pragma once

#include "common/base/clock.h"

namespace mqgnn {

// The time of day, in seconds since 1970.
inline double WallSeconds() {
  return Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace mqgnn
