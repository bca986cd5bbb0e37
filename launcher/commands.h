#pragma once

#include "common/base/options.h"

namespace mqgnn {

int RunAgent(const Arguments& arguments);
int RunCompletion(const Arguments& arguments);
int RunFetch(const Arguments& arguments);
int RunInfo(const Arguments& arguments);
int RunKeygen(const Arguments& arguments);
int RunLaunch(const Arguments& arguments);

}  // namespace mqgnn
