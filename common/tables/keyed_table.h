#pragma once

#include "common/tables/table.h"

namespace mqgnn {

// Hive and Spark move a column's values into the names of folders, as in split=train/part-0. This
// gives a table of such `files` those columns back, but for folders that its own name has.
std::unique_ptr<Table> WithFolderKeys(std::unique_ptr<Table> table, const std::vector<Path>& files);

}  // namespace mqgnn
