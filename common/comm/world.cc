#include "common/comm/world.h"

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/network.h"
#include "common/comm/mpi_communicator.h"
#include "common/comm/mpi_library.h"
#include "common/comm/placement.h"

namespace mqgnn {
namespace {

void TuneOpenMpi(const std::string& version) {
  // Our MPI thread sleeps between polls. Yielding too would cost it a time slice for each poll.
  DefaultEnvironment("OMPI_MCA_mpi_yield_when_idle", "0");
  // A gradient is small, so round trips are what a reduction costs: send it without asking first,
  // and in the fewest rounds.
  DefaultEnvironment("OMPI_MCA_btl_tcp_eager_limit", "4194304");
  DefaultEnvironment("OMPI_MCA_btl_tcp_rndv_eager_limit", "4194304");
  DefaultEnvironment("OMPI_MCA_btl_tcp_max_send_size", "4194304");
  DefaultEnvironment("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "recursive_doubling");
  if (NeedsNoNetwork()) {
    // On one host, probing the networks only costs time and warnings.
    DefaultEnvironment("OMPI_MCA_pml", "ob1");
    DefaultEnvironment("OMPI_MCA_btl", version < "Open MPI v5" ? "vader,self" : "sm,self");
  }
}

bool IsOneOfSeveralRanks() {
  if (!RankFromEnvironment()) return false;
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto size = EnvironmentNumber(name)) return size != 1;
  }
  return true;
}

}  // namespace

std::string MpiVersion() {
  try {
    return Mpi::Get().Version();
  } catch (const InputError&) {
    return "none on the loader's path; run this under mpirun to check that of the launcher";
  }
}

int LaunchedRank() { return static_cast<int>(RankFromEnvironment().value_or(0)); }

void UseInterface(const std::string& name) {
  AddressOn(name, ListInterfaces(), HostName());
  for (const auto& [variable, value] : InterfaceSettings(name)) {
    value ? setenv(variable.c_str(), value->c_str(), 1) : unsetenv(variable.c_str());
  }
}

std::unique_ptr<Communicator> JoinWorld(const WorldOptions& options) {
  std::unique_ptr<Communicator> world;
  if (IsOneOfSeveralRanks()) {
    if (const std::string version = Mpi::Get().Version(); version.starts_with("Open MPI"))
      TuneOpenMpi(version);
    world = MakeMpiCommunicator(options);
  } else {
    world = MakeLoneCommunicator();
  }
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE"}) {
    const int64_t started = EnvironmentNumber(name).value_or(world->size());
    if (started != world->size()) {
      throw InputError(
          "{} is {}, but MPI's world has size {}, so the ranks would train apart; start the job "
          "with the mpirun of Open MPI or MPICH",
          name, started, world->size());
    }
  }
  // In a job step of mpirun's own, Slurm counts mpirun's helpers.
  const bool counts_helpers =
      GetEnvironment("OMPI_COMM_WORLD_SIZE") && GetEnvironment("SLURM_STEP_ID");
  const int64_t tasks = EnvironmentNumber("SLURM_NTASKS").value_or(world->size());
  if (tasks != world->size() && !counts_helpers) {
    throw InputError(
        "SLURM_NTASKS is {}, but MPI's world has size {}; start the ranks with `srun --mpi=pmix` "
        "or mpirun, or unset SLURM_NTASKS if that size is meant",
        tasks, world->size());
  }
  return world;
}

}  // namespace mqgnn
