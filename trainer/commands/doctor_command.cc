#include <nlohmann/json.hpp>
#include <set>

#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/comm/nccl_communicator.h"
#include "common/comm/world.h"
#include "common/kernels/chain.h"
#include "trainer/commands/checks/check.h"
#include "trainer/commands/command.h"
#include "trainer/commands/training_checks.h"
#include "trainer/data/caches/device_cache.h"
#include "trainer/model/runner/runtime.h"

namespace mqgnn {
namespace {

using Json = nlohmann::ordered_json;

// "0-3,8"
std::string NameCores(const std::vector<int>& cores) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < cores.size(); first = ++last) {
    while (last + 1 < cores.size() && cores[last + 1] == cores[last] + 1) ++last;
    runs.push_back(first == last ? Format("{}", cores[first])
                                 : Format("{}-{}", cores[first], cores[last]));
  }
  return Join(runs, ",");
}

std::string DescribeGpu(const Accelerator* gpu, const JobOptions& options) {
  if (gpu == nullptr) {
    try {
      if (options.device != JobOptions::Processor::kCpu) ListGpus();
      return "none in use";
    } catch (const Error& error) {
      return Format("none: {}", error.what());
    }
  }
  const GpuInfo& info = gpu->info;
  return Format("{} ({}) at {}, capability {:.1f}, {} of {} for this rank, peer access to {}",
                gpu->device->index(), info.name, info.bus_id, info.capability / 10.0,
                FormatBytes(gpu->memory), FormatBytes(info.memory),
                info.peers.empty() ? "none" : Join(info.peers, ","));
}

// The best of a few, in milliseconds.
double TimeAllReduce(Communicator& comm, int64_t bytes) {
  Stream& stream = comm.stream();
  Array<float> values = stream.device().Allocate<float>(bytes / 4);
  Array<float> sums = stream.device().Allocate<float>(bytes / 4);
  stream.Zero(values);
  double best = INFINITY;
  for (int i = 0; i < 4; ++i) {
    const Event begin = stream.Record();
    comm.AllReduce(values, sums).get();
    const Interval taken{begin, stream.Record()};
    taken.end->Await();
    best = std::min(best, taken.seconds());
  }
  return 1000 * best;
}

class DoctorCommand final : public Command {
 public:
  const JobOptions* Parse(const Arguments& arguments, bool silent) override {
    job_.DeclareDevice(options_);
    job_.DeclareGpuUse(options_);
    job_.DeclareTimeout(options_);
    return options_.Parse(arguments, silent) ? &job_ : nullptr;
  }

  std::string Run(Communicator& comm) override {
    speaks_ = comm.rank() == 0;
    if (speaks_) SetLogLevel(LogLevel::kWarning);
    Say("versions", "mqgnn", VersionText().substr(VersionText().find(' ') + 1));
    Say("versions", "LibTorch", TorchVersion());
    Say("versions", "MPI", MpiVersion());
    Say("versions", "CUDA", CudaVersions());
    Say("versions", "NCCL", NcclVersion());
    const Resources resources = ShareHost(comm, job_);
    ConfigureCompute(resources.threads);
    DescribeRanks(comm, resources);

    Checks checks = CpuKernelChecks();
    const auto add = [&](Checks more) { std::ranges::move(more, std::back_inserter(checks)); };
    const auto add_link = [&](Communicator& link, const std::string& name) {
      if (comm.size() > 1) {
        Say("links", name,
            Format("an all-reduce takes {:.3f} ms for 4 B, and {:.1f} ms for 4 MiB",
                   TimeAllReduce(link, 4), TimeAllReduce(link, 4 << 20)));
      }
      add(CollectiveChecks(link, name));
    };
    add_link(comm, comm.size() > 1 ? "MPI" : "one-rank");
    std::unique_ptr<Communicator> lone_nccl;
    if (const Accelerator* gpu = resources.gpu.get()) {
      if (comm.size() == 1 && job_.nccl) {
        lone_nccl = MakeNcclCommunicator(comm, *gpu->stream, Seconds(job_.timeout));
      }
      add_link(lone_nccl ? *lone_nccl : *gpu->comm,
               lone_nccl || gpu->collectives == "nccl" ? "NCCL" : "GPU-through-MPI");
      if (comm.size() > 1) DescribeSharing(comm, resources);
      add(GpuKernelChecks(*gpu->stream));
      add(GpuSamplingChecks(*gpu->stream));
      add(TrainingChecks(comm, resources));
      add(EmbeddingChecks(*gpu->stream));
    }
    const std::vector<std::string> failed = RunChecks(comm, checks);
    if (lone_nccl) lone_nccl->Finish();
    if (resources.gpu) resources.gpu->comm->Finish();

    report_["ok"] = failed.empty();
    if (failed.empty()) return options_.json() ? report_.dump() : "\nall checks passed";
    if (speaks_ && options_.json()) PrintLine(report_.dump());
    Barrier(comm);
    throw Error("{} of {} checks failed: {}", failed.size(), checks.size(), Join(failed, "; "));
  }

 private:
  // Line by line, so that a crash shows how far it got.
  void Say(const std::string& section, const std::string& key, const std::string& value) {
    if (speaks_ && !options_.json()) {
      if (!report_.contains(section))
        PrintLine(Format("{}{}", report_.empty() ? "" : "\n", section));
      PrintLine(Format("  {}: {}", key, value));
    }
    report_[section][key] = value;
  }

  void DescribeRanks(Communicator& comm, const Resources& resources) {
    const std::vector<std::string> hosts = GatherStrings(
        comm, Format("on {}, cores {}, {} with {}{}", HostName(), NameCores(AllowedCpus()),
                     FormatCount(resources.threads, "thread"), VectorInstructions(),
                     HasBfloat16Products() ? " and bf16" : ""));
    const std::vector<std::string> gpus =
        GatherStrings(comm, DescribeGpu(resources.gpu.get(), job_));
    for (int rank = 0; rank < comm.size(); ++rank)
      Say("ranks", Format("rank {}", rank), hosts[rank]);
    for (int rank = 0; rank < comm.size(); ++rank) Say("gpus", Format("rank {}", rank), gpus[rank]);
  }

  void DescribeSharing(Communicator& comm, const Resources& resources) {
    const std::vector<int> sharers =
        DeviceCache::FindSharers(comm, *resources.gpu->device, resources.local_ranks);
    const std::vector<std::string> all = GatherStrings(comm, Join(sharers, ","));
    const std::set<std::string> groups(all.begin(), all.end());
    Say("links", "ranks that can shard one device cache", Join(groups, " | "));
  }

  // Returns the names of those that failed on any rank.
  std::vector<std::string> RunChecks(Communicator& comm, const Checks& checks) {
    std::vector<std::string> failed;
    for (const Check& check : checks) {
      std::string problem;
      try {
        check.run();
      } catch (const Mismatch& mismatch) {
        problem = Format("FAILED on rank {} on {}: {}", comm.rank(), HostName(), mismatch.what());
      } catch (const Error& error) {
        throw Error("in the check \"{}\": {}", check.name, error.what());
      }
      const std::vector<std::string> problems = GatherStrings(comm, problem);
      const auto first = std::ranges::find_if_not(problems, &std::string::empty);
      Say("checks", check.name, first == problems.end() ? "ok" : *first);
      if (first != problems.end()) failed.push_back(check.name);
    }
    return failed;
  }

  JobOptions job_;
  bool speaks_ = false;
  Json report_ = Json::object();
  Options options_{
      "doctor",
      "Print versions, cores, GPUs and links, and check every kernel and collective here.",
      "  mqgnn doctor\n"
      "  mpirun -np 4 --bind-to none mqgnn doctor --device cuda"};
};

}  // namespace

std::unique_ptr<Command> MakeDoctorCommand() { return std::make_unique<DoctorCommand>(); }

}  // namespace mqgnn
