#include "trainer/embed/embedding.h"

#include <numeric>

#include "common/graph/scan.h"
#include "trainer/embed/encoder.h"

namespace mqgnn {
namespace {

constexpr int64_t kNamesAtOnce = int64_t{1} << 14;

Array<NodeId> ListNodes(Job& job) {
  const int64_t nodes = job.graph.info().nodes();
  Narrow<uint32_t>(nodes, "the number of nodes");
  job.memory.Grant("the list of nodes", 8 * nodes);
  return NodesByOrdinal(job.graph);
}

}  // namespace

Embedding::Embedding(Job& job, const DistGraph& walked, const TableSettings& settings,
                     const Setup& setup)
    : job_(job),
      spec_(setup.spec),
      tower_(spec_.LayOut(job.graph.info())),
      by_ordinal_(ListNodes(job)),
      graph_(job.graph),
      slots_(job.graph, spec_.slots, setup.streams.computing.device(), job.memory.Of(kListShare)) {
  job.memory.Grant("the list of slots", slots_.bytes());
  if (&walked != &job.graph) other_graph_.emplace(walked);
  if (setup.streams.computing.on_gpu()) Place(setup);
  const TableLayout layout{by_ordinal_.size() + std::ssize(slots_.values()), spec_.width(),
                           setup.rule};
  const float bound = setup.start ? 0.5F / std::sqrt(static_cast<float>(spec_.dim)) : 0;
  server_.emplace(
      job, settings,
      ParameterServer::Setup{
          layout, {setup.start.value_or(RandomKey()), bound}, setup.streams, setup.output});
}

void Embedding::Place(const Setup& setup) {
  MemoryBudget& memory = job_.device_memory;
  std::vector<WalkGraph*> read = {other_graph_ ? &*other_graph_ : &graph_};
  if (other_graph_ && spec_.layers > 0) read.push_back(&graph_);
  for (WalkGraph* graph : read) {
    std::optional<DeviceEdges> edges =
        PlaceEdges(setup.streams.computing, graph->graph(), setup.sample_on, memory.left());
    if (edges) memory.Grant("the edges", edges->bytes());
    graph->set_device_edges(std::move(edges));
  }
  const int64_t room =
      std::min(memory.left() - 1, setup.slot_bytes.value_or(memory.Of(kCacheShare)));
  memory.Grant("the list of slots", slots_.CopyTo(setup.streams.computing, room));
}

// The keys must ascend.
std::vector<KeyName> Embedding::NamesOf(std::span<const Key> keys) const {
  const GraphInfo& info = job_.graph.info();
  std::vector<NodeId> nodes;
  for (const Key key : keys) {
    if (std::cmp_less(key, by_ordinal_.size())) nodes.push_back(by_ordinal_.span()[key]);
  }
  std::vector<KeyName> names;
  for (const std::string& id : job_.graph.UserIds(nodes)) {
    const int type = job_.graph.TypeOf(nodes[names.size()]);
    names.push_back(
        WideHash((info.node_types.size() > 1 ? info.node_types[type] : "") + '\t' + id));
  }
  for (const Key key : keys.subspan(nodes.size()))
    names.push_back({slots_.values()[key - by_ordinal_.size()], 0});
  return names;
}

void Embedding::Save(const EmbeddingState& state, const Path* file) {
  const int64_t count = state.table.keys;
  std::optional<TensorWriter> writer;
  if (file != nullptr) writer = state.Begin(*file);
  for (const Range some : Chunks(writer ? count : 0, kNamesAtOnce)) {
    std::vector<Key> keys(some.size());
    std::iota(keys.begin(), keys.end(), some.begin);
    writer->Append(NamesOf(keys));
  }
  server_->Collect({0, count}, {0, state.table.stride()}, state.run.step,
                   [&](std::span<const float> rows) { writer->Append(rows); });
  if (!writer) return;
  writer->Append(state.tower);
  writer->Finish();
}

int64_t Embedding::Load(const EmbeddingState& state, const EmbeddingFile* file) {
  Communicator& comm = job_.comm;
  const TableLayout& layout = server_->shard().layout();
  const bool same = state.run.dataset == job_.graph.info().identity() &&
                    state.spec.slots == spec_.slots && state.table.keys == layout.keys;
  std::vector<std::pair<KeyName, Key>> own;
  for (int64_t next = comm.rank(); !same && next < layout.keys;) {
    std::vector<Key> keys;
    for (; next < layout.keys && std::ssize(keys) < kNamesAtOnce; next += comm.size())
      keys.push_back(next);
    for (size_t i = 0; const KeyName& name : NamesOf(keys)) own.emplace_back(name, keys[i++]);
  }
  std::ranges::sort(own);
  const auto own_key = [&](int64_t key, const KeyName* name) -> Key {
    if (same) return key % comm.size() == comm.rank() ? key : kNoKey;
    const auto found = std::ranges::lower_bound(own, std::pair(*name, Key{0}));
    return found != own.end() && found->first == *name ? found->second : kNoKey;
  };

  const int64_t stride = state.table.stride();
  const int64_t kept = state.table.rule == layout.rule ? stride : layout.width;
  int64_t missing = EvenShare(layout.keys, comm.size(), comm.rank()).size();
  for (const Range window : Chunks(state.table.keys, server_->window())) {
    std::vector<KeyName> names(same ? 0 : window.size());
    std::vector<float> rows(window.size() * stride);
    if (file != nullptr && !same) file->ReadNames(window, names.data());
    if (file != nullptr) file->ReadRows(window, rows.data());
    if (!same) Broadcast(comm, names);
    Broadcast(comm, rows);
    std::vector<Key> keys;
    std::vector<float> values;
    for (int64_t i = 0; i < window.size(); ++i) {
      const Key key = own_key(window.begin + i, same ? nullptr : &names[i]);
      if (key == kNoKey) continue;
      keys.push_back(key);
      values.insert(values.end(), &rows[i * stride], &rows[i * stride] + kept);
      values.resize(keys.size() * layout.stride());
    }
    server_->shard().Write(keys, values.data());
    missing -= std::ssize(keys);
  }
  return SumOverRanks(comm, std::vector{missing})[0];
}

// A rank halves its nodes until their neighbourhood fits, and joins every fetch until all are done.
Array<float> Embedding::Vectors(std::span<const Ordinal> nodes, std::span<const float> weights,
                                const std::vector<int>& fanouts) {
  Executor host(HostStream());
  const InputSampler sampler(spec_, graph_, slots_.On(HostStream()),
                             {fanouts, job_.memory.Of(kEvaluationShare)});
  Encoder encoder(spec_, tower_, weights);
  Array<float> vectors(std::ssize(nodes) * spec_.dim);
  size_t at_once = nodes.size();
  for (float* out = vectors.data(); std::ranges::max(GatherValues(job_.comm, nodes.size())) > 0;) {
    std::shared_ptr<NodeInputs> inputs;
    while (!inputs) {
      std::vector<Key> keys;
      for (const Ordinal node : nodes.first(at_once = std::min(at_once, nodes.size())))
        keys.push_back(KeyOfNode(by_ordinal_[Index(node)], node));
      try {
        inputs = std::make_shared<NodeInputs>(
            sampler.Sample(host, keys, RandomKey::For(Purpose::kEvaluation, 0)));
      } catch (const TooLargeForMemory&) {
        if (at_once < 2) throw;
        at_once /= 2;
      }
    }
    const float* rows = encoder.Forward(host, inputs, server_->Fetch(std::move(inputs->keys)));
    host.EachRow(inputs->rows.size(),
                 CopyRows{{rows, spec_.width(), inputs->rows.data()}, {out, spec_.dim}, spec_.dim});
    out += at_once * spec_.dim;
    nodes = nodes.subspan(at_once);
  }
  return vectors;
}

}  // namespace mqgnn
