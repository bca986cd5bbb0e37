#pragma once

#include "common/tables/table.h"

namespace mqgnn {

// Parquet files, and Arrow's IPC files (Feather) and streams.
std::unique_ptr<Table> OpenArrowTable(const std::string& source, const std::vector<Path>& files,
                                      const Workspace& workspace);

}  // namespace mqgnn
