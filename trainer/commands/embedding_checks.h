#pragma once

#include "common/device/device.h"
#include "trainer/commands/checks/check.h"

namespace mqgnn {

// Whether each part of `embed` gives on a GPU what it gives on the host. The stream must outlive
// them.
Checks EmbeddingChecks(Stream& stream);

}  // namespace mqgnn
