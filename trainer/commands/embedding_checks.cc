#include "trainer/commands/checks/memory_graph.h"
#include "trainer/commands/training_checks.h"
#include "trainer/embed/encoder.h"
#include "trainer/parallel/table/table.h"

namespace mqgnn {
namespace {

constexpr int64_t kCheckedNodes = 120;
constexpr int64_t kCheckedWalks = 14;
constexpr int32_t kCheckedLength = 5;

// The same small graph and walks on one device.
struct Walked {
  explicit Walked(Stream& stream) : executor(stream) {
    if (stream.on_gpu()) graph.set_device_edges(DeviceEdges::Place(stream, stored));
    std::vector<WalkStart> starts;
    starts.reserve(kCheckedWalks);
    for (int64_t i = 0; i < kCheckedWalks; ++i)
      starts.push_back({NodeId{i * 17 % 40}, RandomKey{7}.With(i)});
    walks = graph.Walk(executor, {.length = kCheckedLength, .back = 0.3F, .near = 1, .far = 0.6F},
                       std::array{kAllTypes}, starts);
  }

  DistGraph stored = MakeMemoryGraph({.nodes = kCheckedNodes});
  WalkGraph graph{stored};
  Executor executor;
  Walks walks;
};

// Every third node has no slot, and the others have two, which share their values with many.
struct SomeSlots {
  explicit SomeSlots(Executor& executor) {
    std::vector<int64_t> firsts;
    std::vector<uint32_t> lists = {0, 0};
    for (uint32_t node = 0; node < kCheckedNodes; ++node) {
      firsts.push_back(node % 3 == 0 ? 0 : std::ssize(lists));
      if (node % 3 > 0)
        lists.insert(lists.end(), {3, 2, 1, node % 2, 2, 2 + node % 5, 7 + node % 7});
    }
    starts = executor.Send<int64_t>(firsts);
    words = executor.Send<uint32_t>(lists);
  }

  SlotLists lists() const { return {starts.data(), words.data(), nullptr, 0, 2, kCheckedNodes}; }

  Array<int64_t> starts;
  Array<uint32_t> words;
};

// The vectors, and then the gradients of the rows and of the weights.
std::vector<float> RunTower(Stream& stream, const std::string& model) {
  Walked walked(stream);
  Executor& executor = walked.executor;
  const EmbeddingSpec spec{.model = model,
                           .dim = 6,
                           .normalize = true,
                           .layers = 2,
                           .heads = 2,
                           .alpha = 0.3,
                           .edge_types = {""}};
  const Array<Key>& nodes = walked.walks.nodes;
  Array<Key> pairs = executor.Take<Key>(nodes.size());
  executor.Each(nodes.size(), ListPairs{nodes.data(), kCheckedLength, 1, pairs.data()});
  KeyIndex hidden(executor);
  hidden.Insert(executor, pairs);
  const auto inputs = std::make_shared<NodeInputs>(
      InputSampler(spec, walked.graph, SomeSlots(executor).lists(), {{3, 2}, INT64_MAX, true})
          .Sample(executor, nodes, RandomKey{3}, hidden.table()));

  const Blueprint tower = spec.LayOut(walked.stored.info());
  const Array<float> weights = executor.Send<float>(InitialValues(tower.parameters, RandomKey{5}));
  Array<float> gradient = executor.Take<float>(weights.size());
  Encoder encoder(spec, tower, weights, gradient.span());
  const float* vectors = encoder.Forward(
      executor, inputs, executor.Send<float>(NoiseValues(inputs->keys.size() * spec.dim, 1)));
  std::vector<float> all =
      Download<float>(stream, {vectors, static_cast<size_t>(inputs->vectors * spec.dim)});
  const Array<float> rows =
      encoder.Backward(executor, executor.Send<float>(NoiseValues(std::ssize(all), 2)));
  std::ranges::copy(Download<float>(stream, rows), std::back_inserter(all));
  std::ranges::copy(Download<float>(stream, gradient), std::back_inserter(all));
  return all;
}

// The gradient of each place, and then the loss and the number of pairs.
std::vector<float> RunLoss(Stream& stream, PairLoss loss, int64_t context) {
  constexpr int64_t kDim = 37;
  Walked walked(stream);
  Executor& executor = walked.executor;
  KeyIndex distinct(executor);
  const Array<Row> rows = distinct.Insert(executor, walked.walks.nodes);
  const int64_t width = kDim + context * kDim;
  const Array<float> vectors = executor.Send<float>(NoiseValues(distinct.size() * width, 3));
  const PairLayout layout{kCheckedWalks, 6, kCheckedLength, 2, 5};
  Array<float> slopes = executor.Take<float>(rows.size() * layout.room());
  Array<float> scratch = executor.Take<float>(rows.size() * 7);
  Array<float> out = executor.Take<float>(rows.size() * width + 2);
  float* offsets = scratch.data() + 6 * rows.size();
  executor.Each(rows.size(), PopularityOffsets{walked.walks.degrees.data(), 0.5F, offsets});
  const PairTerms terms{
      layout, {vectors.data(), width, rows.data()}, kDim, width - kDim, 0.7F, slopes.data()};
  executor.EachRow(rows.size(), ScorePairs{terms, loss, 0.5F, offsets, scratch.data(),
                                           scratch.data() + 2 * rows.size()});
  executor.EachRow(rows.size(), PairGradients{terms, out.data()});
  executor.EachRow(2, SumPairs{scratch.data(), rows.size(), out.end() - 2});
  return Download<float>(stream, out);
}

// All rows, after some passes that share keys.
std::vector<float> RunPasses(Stream& stream, SparseRule rule, std::optional<int64_t> pass_keys) {
  const TableLayout layout{40, 35, rule};
  EmbeddingTable table(layout, {RandomKey{9}, 0.5F}, 0, 1, {1 << 20, 1 << 20, pass_keys},
                       {stream, stream});
  Executor executor(stream);
  for (Key pass = 0; pass < 4; ++pass) {
    const std::vector<Key> keys = {1, 5 + pass, 6 + pass, 20 + 3 * pass};
    table.OpenPass();
    const Array<Row> rows = table.Admit(executor, executor.Send<Key>(keys));
    table.LoadPass(table.admitted());
    table.BeginPass();
    table.Update(
        executor, rows,
        executor.Send<float>(NoiseValues(4 * layout.width, static_cast<int64_t>(pass))).data(),
        {0.1F, 0.01F});
  }
  std::vector<Key> all(layout.keys);
  for (Key key = 0; key < all.size(); ++key) all[key] = key;
  std::vector<float> rows(layout.keys * layout.stride());
  table.Read(all, rows.data());
  return rows;
}

}  // namespace

Checks EmbeddingChecks(Stream& stream) {
  Checks checks = {{"walks on the GPU", [&stream] {
                      RequireEqual("the walks", Download<Key>(stream, Walked(stream).walks.nodes),
                                   Walked(HostStream()).walks.nodes.span());
                    }}};
  const auto add = [&](const std::string& name,
                       const std::function<std::vector<float>(Stream&)>& run) {
    checks.push_back({name + " on the GPU",
                      [=, &stream] { RequireClose(name, run(stream), run(HostStream()), 2e-5); }});
  };
  for (const char* model : {"lightgcn", "sage", "gat"})
    add(Format("a {} tower", model), [=](Stream& on) { return RunTower(on, model); });
  add("the sigmoid loss", [](Stream& on) { return RunLoss(on, PairLoss::kSigmoid, 1); });
  add("the softmax loss", [](Stream& on) { return RunLoss(on, PairLoss::kSoftmax, 0); });
  add("the hinge loss", [](Stream& on) { return RunLoss(on, PairLoss::kHinge, 0); });
  add("Adagrad on a whole table",
      [](Stream& on) { return RunPasses(on, SparseRule::kAdagrad, {}); });
  add("Adam in passes", [](Stream& on) { return RunPasses(on, SparseRule::kAdam, 4); });
  add("shared Adam in passes",
      [](Stream& on) { return RunPasses(on, SparseRule::kSharedAdam, 4); });
  return checks;
}

}  // namespace mqgnn
