#include "trainer/parallel/table/parameter_server.h"

#include <map>

#include "common/base/host.h"
#include "common/base/input_stream.h"
#include "common/comm/lists.h"

namespace mqgnn {
namespace {

constexpr int64_t kLongestLinkFile = int64_t{64} << 20;

// Peer access is known by a GPU's index, which two ranks of a host share if they see the same GPUs.
LinkTable DetectLinks(const Job& job) {
  struct Seen {
    int index = -1;
    uint64_t peers = 0;
  } own;
  if (const Accelerator* gpu = job.resources.gpu.get()) {
    own.index = gpu->device->index();
    for (const int peer : gpu->info.peers) own.peers |= uint64_t{1} << peer % 64;
  }
  const std::vector<Seen> all = GatherValues(job.comm, own);
  std::vector<std::vector<bool>> direct;
  for (const Seen& from : all) {
    std::vector<bool>& row = direct.emplace_back();
    for (const Seen& to : all)
      row.push_back(to.index >= 0 && (from.peers >> to.index % 64 & 1) != 0);
  }
  return LinkTable::Assume(GatherStrings(job.comm, HostName()), direct);
}

LinkTable FindLinks(const Job& job, const std::string& file) {
  const std::string text =
      job.comm.rank() == 0 && !file.empty() ? ReadText(file, kLongestLinkFile) : "";
  const std::string name = BroadcastString(job.comm, file);
  return name.empty() ? DetectLinks(job)
                      : LinkTable::Parse(BroadcastString(job.comm, text), name, job.comm.size());
}

void RequireFits(std::string_view option, int64_t needed, int64_t available) {
  if (needed <= available) return;
  throw InputError(
      "under {}, the table takes {} bytes of this rank, and {} are available; lower it", option,
      FormatCount(needed), FormatCount(available));
}

// A budget that is given may exceed the job's own.
int64_t TakeBudget(std::optional<int64_t> given, int64_t wanted, MemoryBudget& memory) {
  const int64_t budget = given.value_or(memory.Of(kTableShare));
  memory.Grant("the table", std::min({budget, wanted, memory.Of({3, 4})}));
  return budget;
}

TableBudget BudgetFor(Job& job, const TableSettings& settings,
                      const ParameterServer::Setup& setup) {
  const int64_t wanted = CeilDiv(setup.layout.keys, job.comm.size()) * 4 * setup.layout.stride();
  const bool on_gpu = setup.streams.computing.on_gpu();
  RequireFits("--table-memory", std::min(wanted, settings.memory.value_or(0)),
              AvailableMemory() / job.resources.local_size());
  if (on_gpu)
    RequireFits("--table-device-memory", std::min(wanted, settings.device_memory.value_or(0)),
                job.device_memory.left());
  TableBudget budget{.host = TakeBudget(settings.memory, wanted, job.memory),
                     .pass_keys = settings.pass_keys,
                     .folder = settings.ScratchFolder(setup.output)};
  if (on_gpu) budget.device = TakeBudget(settings.device_memory, wanted, job.device_memory);
  return budget;
}

}  // namespace

ParameterServer::ParameterServer(Job& job, const TableSettings& settings, const Setup& setup)
    : comm_(job.comm),
      links_(FindLinks(job, settings.links)),
      routes_(!settings.relays ? KeyRoutes::Direct(comm_.size()) : KeyRoutes::Relayed(links_)),
      shard_(setup.layout, setup.start, comm_.rank(), comm_.size(), BudgetFor(job, settings, setup),
             setup.streams) {}

Array<float> ParameterServer::Fetch(Array<Key> keys) {
  const TableLayout& layout = shard_.layout();
  Executor host(HostStream());
  KeyPlan plan(host, comm_, comm_, routes_, std::move(keys));
  const Array<Key> owned = plan.TakeOwned();
  Array<float> weights(owned.size() * layout.width);
  const int64_t at_once = 4 * window();
  Array<float> whole(std::min(at_once, owned.size()) * layout.stride());
  for (const Range some : Chunks(owned.size(), at_once)) {
    shard_.Read(Within(owned, some), whole.data());
    host.EachRow(some.size(), CopyRows{{whole.data(), layout.stride()},
                                       {&weights[some.begin * layout.width], layout.width},
                                       layout.width});
  }
  return plan.Pull(host, comm_, std::move(weights), layout.width);
}

std::vector<Key> ParameterServer::OwnKeys(Range keys) const {
  std::vector<Key> own;
  const int ranks = comm_.size();
  for (int64_t key = keys.begin + (comm_.rank() - keys.begin % ranks + ranks) % ranks;
       key < keys.end; key += ranks) {
    own.push_back(key);
  }
  return own;
}

void ParameterServer::Collect(Range all, Range columns, int64_t step,
                              const std::function<void(std::span<const float>)>& write) {
  const int64_t stride = shard_.layout().stride();
  const int64_t width = columns.size();
  for (const Range keys : Chunks(all, window())) {
    const std::vector<Key> own = OwnKeys(keys);
    Array<float> whole(std::ssize(own) * stride);
    shard_.Read(own, whole.data());
    std::vector<float> sent(own.size() * width);
    for (int64_t i = 0; i < std::ssize(own); ++i)
      std::copy_n(&whole[i * stride + columns.begin], width, &sent[i * width]);
    const Lists<float> by_rank = ToFirstRank(comm_, std::move(sent));
    if (comm_.rank() != 0) continue;
    if (!AllFinite(by_rank.values))
      throw Error("the table is not finite after step {}; lower --lr", step);
    Array<float> rows(keys.size() * width);
    for (int64_t i = 0; i < keys.size(); ++i) {
      const int64_t start = by_rank.starts[(keys.begin + i) % comm_.size()];
      std::copy_n(&by_rank.values[start + i / comm_.size() * width], width, &rows[i * width]);
    }
    write(rows);
  }
}

void ParameterServer::Store(Range keys, const float* rows) {
  const int64_t stride = shard_.layout().stride();
  const std::vector<Key> own = OwnKeys(keys);
  std::vector<float> values;
  for (const Key key : own)
    std::copy_n(rows + (key - keys.begin) * stride, stride, std::back_inserter(values));
  shard_.Write(own, values.data());
}

// A key goes one way with its gradient, and its row comes back.
std::vector<LinkLoad> ParameterServer::Loads(const std::vector<int64_t>& sent) const {
  const int64_t row_bytes = 4 * shard_.layout().width;
  const std::vector<int64_t> all = GatherAll(comm_, sent);
  std::map<std::pair<bool, double>, int64_t> by_kind;
  for (int from = 0; from < comm_.size(); ++from) {
    for (int to = 0; to < comm_.size(); ++to) {
      if (from == to) continue;
      const int64_t keys = all[from * comm_.size() + to];
      const bool between = links_.hosts[from] != links_.hosts[to];
      by_kind[{between, links_.speeds[from][to]}] += keys * (int64_t{sizeof(Key)} + row_bytes);
      by_kind[{between, links_.speeds[to][from]}] += keys * row_bytes;
    }
  }
  std::vector<LinkLoad> loads;
  loads.reserve(by_kind.size());
  for (const auto& [kind, bytes] : by_kind) loads.push_back({kind.first, kind.second, bytes});
  return loads;
}

}  // namespace mqgnn
