#include "common/tables/arrow_module.h"

#include <dlfcn.h>

#include "common/base/error.h"

namespace mqgnn {

Path& ModuleFolder() {
  static Path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return folder;
}

void* FunctionOfArrowModule(const char* name) {
  const Path module = ModuleFolder() / "mqgnn-parquet.so";
  void* loaded = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* function = loaded == nullptr ? nullptr : dlsym(loaded, name);
  if (function == nullptr) {
    throw InputError(
        "cannot read or write Parquet and Arrow: {}; the wheel needs pyarrow 24 and no other, as "
        "its extra `parquet` has it",
        dlerror());
  }
  return function;
}

std::unique_ptr<Table> LoadArrowTable(const std::string& source, const std::vector<Path>& files,
                                      const Workspace& workspace) {
  const auto open = reinterpret_cast<decltype(&MqgnnOpenArrowTable)>(
      FunctionOfArrowModule("MqgnnOpenArrowTable"));
  return std::unique_ptr<Table>(open(source, files, workspace));
}

}  // namespace mqgnn
