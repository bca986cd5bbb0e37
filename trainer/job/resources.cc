#include "trainer/job/resources.h"

#include <unistd.h>

#include <algorithm>
#include <bitset>

#include "common/base/host.h"
#include "common/base/log.h"

namespace mqgnn {
namespace {

using CpuSet = std::bitset<1024>;

CpuSet OwnCpus() {
  CpuSet cpus;
  for (const int cpu : AllowedCpus()) cpus.set(cpu);
  return cpus;
}

}  // namespace

Resources ShareHost(Communicator& comm, const JobOptions& options) {
  const std::vector<std::string> hosts = GatherStrings(comm, HostName());
  const std::vector<CpuSet> cpus = GatherValues(comm, OwnCpus());
  const CpuSet& own = cpus[comm.rank()];
  Resources share;
  size_t rivals = 0;
  CpuSet used;
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (hosts[rank] != hosts[comm.rank()]) continue;
    share.local_rank += rank < comm.rank() ? 1 : 0;
    share.local_ranks.push_back(rank);
    rivals += (cpus[rank] & own).any() ? 1 : 0;
    used |= cpus[rank];
  }
  // Sampling and serving are about an eighth of the work. A thread that they push aside holds up
  // its whole team, so where an eighth is a whole core, they get it.
  const size_t quota = CoreQuota().value_or(INT64_MAX) / share.local_size();
  const size_t whole = std::min(own.count() / rivals, quota);
  const size_t cores = std::max<size_t>(1, whole);
  share.crowded = std::ranges::min(GatherValues(comm, whole)) == 0;
  share.apart = options.map == JobOptions::Map::kOwn;
  share.threads = static_cast<int>(options.threads.value_or(cores - cores / 8));
  share.memory = options.memory.value_or(AvailableMemory() / 10 * 9 / share.local_size());

  const size_t offered = AllowedCpus(getppid()).size();
  if (GetEnvironment("OMPI_COMM_WORLD_SIZE") && 2 * used.count() <= offered) {
    LogWarning("mpirun bound this host's ranks to {} of {} cores; pass --bind-to none to use all",
               used.count(), offered);
  }
  share.gpu = OpenAccelerator(comm, share.local_rank, options);
  return share;
}

}  // namespace mqgnn
