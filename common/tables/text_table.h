#pragma once

#include "common/tables/table.h"

namespace mqgnn {

// The first file sets the layout. The others may repeat its header, or have none.
std::unique_ptr<Table> OpenTextTable(const std::string& source, const std::vector<Path>& files,
                                     const std::vector<ColumnQuery>& wanted,
                                     const TableOptions& options, const Workspace& workspace);

}  // namespace mqgnn
