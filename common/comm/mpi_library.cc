#include "common/comm/mpi_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <filesystem>
#include <fstream>

#include "common/base/error.h"
#include "common/comm/placement.h"

namespace mqgnn {
namespace {

constexpr size_t kLongestText = 8192;  // Of a version or an error, in either interface.

// In the order of preference. Slurm starts either kind.
std::vector<std::string> LibraryNames() {
  if (GetEnvironment("OMPI_COMM_WORLD_SIZE")) return {"libmpi.so.40"};
  if (GetEnvironment("MPI_LOCALNRANKS")) return {"libmpi.so.12", "libmpich.so.12"};
  if (GetEnvironment("PMI_RANK") && !GetEnvironment("PMIX_RANK"))
    return {"libmpi.so.12", "libmpich.so.12", "libmpi.so.40"};
  return {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
}

int ParentOf(int process) {
  std::ifstream status(Format("/proc/{}/status", process));
  int parent = 0;
  for (std::string word; parent == 0 && status >> word;) {
    if (word == "PPid:") status >> parent;
  }
  return parent;
}

// Where an MPI whose launcher has started this process keeps its libraries, if there is one.
std::vector<std::filesystem::path> FoldersOfLauncher() {
  for (int process = getppid(); process > 0; process = ParentOf(process)) {
    std::error_code hidden;
    const auto program = std::filesystem::read_symlink(Format("/proc/{}/exe", process), hidden);
    const std::string name = program.filename();
    if (!name.starts_with("prte") && !name.starts_with("orte") && !name.starts_with("hydra_"))
      continue;
    const std::filesystem::path home = program.parent_path().parent_path();
    return {home / "lib", home / "lib64", home / "lib/x86_64-linux-gnu", home / "lib/release"};
  }
  return {};
}

void* OpenLibrary() {
  constexpr int kMode = RTLD_NOW | RTLD_GLOBAL;  // Open MPI's plug-ins take its symbols.
  // It may link UCX, which spends 0.4 s of its loading on hooks that only its own transports need.
  if (NeedsNoNetwork()) DefaultEnvironment("UCX_MEM_EVENTS", "no");
  DefaultEnvironment("UCX_LOG_FILE", "stderr");  // Standard output is for results.
  const std::vector<std::string> names = LibraryNames();
  for (const std::string& name : names) {
    if (void* loaded = dlopen(name.c_str(), kMode | RTLD_NOLOAD)) return loaded;
  }
  for (const std::filesystem::path& folder : FoldersOfLauncher()) {
    for (const std::string& name : names) {
      if (!std::filesystem::exists(folder / name)) continue;
      if (void* loaded = dlopen((folder / name).c_str(), kMode)) return loaded;
      throw InputError("cannot load the launcher's MPI: {}", dlerror());
    }
  }
  std::vector<std::string> reasons;
  for (const std::string& name : names) {
    if (void* loaded = dlopen(name.c_str(), kMode)) return loaded;
    reasons.emplace_back(dlerror());
  }
  throw InputError(
      "several ranks need Open MPI or MPICH; put the folder of its library in LD_LIBRARY_PATH ({})",
      Join(reasons, "; "));
}

}  // namespace

const Mpi& Mpi::Get() {
  static const Mpi* const mpi = new Mpi(OpenLibrary());  // A thread may use it beyond the exit.
  return *mpi;
}

// Both families promise to keep these values for as long as their libraries keep their names.
Mpi::Mpi(void* library) : library_(library) {
  const bool open_mpi = dlsym(library, "ompi_mpi_comm_world") != nullptr;
  const auto handle = [&](const char* symbol, MpiHandle of_mpich) {
    return open_mpi ? std::bit_cast<MpiHandle>(Symbol(symbol)) : of_mpich;
  };
  world = handle("ompi_mpi_comm_world", 0x44000000);
  byte = handle("ompi_mpi_byte", 0x4C00010D);
  single = handle("ompi_mpi_float", 0x4C00040A);
  sum = handle("ompi_mpi_op_sum", 0x58000003);
  errors_return = handle("ompi_mpi_errors_return", 0x54000001);
  null_request = handle("ompi_request_null", 0x2C000000);
  in_place = std::bit_cast<void*>(intptr_t{open_mpi ? 1 : -1});
  ignored_status = std::bit_cast<void*>(intptr_t{open_mpi ? 0 : 1});
  any_source = open_mpi ? -1 : -2;
}

void* Mpi::Symbol(const char* name) const {
  void* found = dlsym(library_, name);
  if (found == nullptr) throw InputError("this MPI is too old: {}", dlerror());
  return found;
}

void Mpi::Check(int code, const char* call) const {
  if (code == 0) return;
  std::array<char, kLongestText> text{};
  int length = 0;
  reinterpret_cast<int (*)(int, char*, int*)>(Symbol("MPI_Error_string"))(code, text.data(),
                                                                          &length);
  throw Error("{} failed: {}", call, text.data());
}

std::string Mpi::Version() const {
  std::array<char, kLongestText> text{};
  int length = 0;
  library_version_(text.data(), &length);
  std::string version;
  for (const char* next = text.data(); *next != '\0' && *next != ',' && *next != '\n'; ++next) {
    const char letter = *next == '\t' ? ' ' : *next;
    if (letter != ' ' || !version.ends_with(' ')) version += letter;
  }
  return version;
}

bool Mpi::IsComplete(MpiHandle& request) const {
  int complete = 0;
  test_(&request, &complete, ignored_status);
  return complete != 0;
}

}  // namespace mqgnn
