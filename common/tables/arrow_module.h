#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/tables/table.h"

namespace mqgnn {

// That of the program, unless it is set.
Path& ModuleFolder();

// A module in that folder has all that uses Arrow, so that only such use needs that library.
void* FunctionOfArrowModule(const char* name);

// By way of that module.
std::unique_ptr<Table> LoadArrowTable(const std::string& source, const std::vector<Path>& files,
                                      const Workspace& workspace);

extern "C" Table* MqgnnOpenArrowTable(const std::string& source, const std::vector<Path>& files,
                                      const Workspace& workspace);

}  // namespace mqgnn
