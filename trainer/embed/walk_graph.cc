#include "trainer/embed/walk_graph.h"

namespace mqgnn {

Array<EdgeAnswer> WalkGraph::AskHere(std::span<const EdgeQuery> queries) const {
  EdgeAnswers found = graph_.Ask(queries);
  remote_bytes_ += found.remote_bytes;
  return std::move(found.answers);
}

Array<EdgeAnswer> WalkGraph::Ask(Executor& executor, std::span<const EdgeQuery> queries) const {
  if (!executor.stream().on_gpu()) return AskHere(queries);
  if (!on_device()) return executor.Send<EdgeAnswer>(AskHere(Download(executor.stream(), queries)));
  Array<EdgeAnswer> answers = executor.Take<EdgeAnswer>(std::ssize(queries));
  executor.Each(answers.size(), AnswerQueries{edges_->view(), queries.data(), answers.data()});
  return answers;
}

// All walks take a step together, so that a server gets one request for each, and the processor
// waits for many of their edges at once.
Walks WalkGraph::WalkHere(const WalkRules& rules, std::span<const WalkStart> starts) const {
  const int64_t places = std::ssize(starts) * rules.length;
  Walks walks{Array<Key>(places), Array<uint32_t>(places)};
  std::vector<Walker> walkers;
  walkers.reserve(starts.size());
  for (int64_t at = 0; const WalkStart& start : starts) {
    walkers.emplace_back(rules, start, &walks.nodes[at], &walks.degrees[at]);
    at += rules.length;
  }
  std::vector<EdgeQuery> queries;
  while (!walkers.empty()) {
    queries.resize(walkers.size());
    std::ranges::transform(walkers, queries.begin(), &Walker::Query);
    const Array<EdgeAnswer> answers = AskHere(queries);
    for (int64_t i = 0; i < answers.size(); ++i) walkers[i].Take(answers[i]);
    std::erase_if(walkers, [](const Walker& walker) { return walker.done(); });
  }
  return walks;
}

Walks WalkGraph::Walk(Executor& executor, WalkRules rules, std::span<const int32_t> types,
                      std::span<const WalkStart> starts) const {
  rules.types = types.data();
  if (!executor.stream().on_gpu()) return WalkHere(rules, starts);
  if (!on_device()) {
    const Walks walks = WalkHere(rules, starts);
    return {executor.Send<Key>(walks.nodes), executor.Send<uint32_t>(walks.degrees)};
  }
  rules.types = executor.Send(types).data();
  const int64_t places = std::ssize(starts) * rules.length;
  Walks walks{executor.Take<Key>(places), executor.Take<uint32_t>(places)};
  executor.Each(std::ssize(starts), TakeWalks{edges_->view(), rules, executor.Send(starts).data(),
                                              walks.nodes.data(), walks.degrees.data()});
  return walks;
}

}  // namespace mqgnn
