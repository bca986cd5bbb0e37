#pragma once

#include "common/base/options.h"

namespace mqgnn {

int RunLaunch(const Arguments& arguments);
int RunInfo(const Arguments& arguments);

}  // namespace mqgnn
