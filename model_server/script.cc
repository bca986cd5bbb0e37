#include "model_server/script.h"

#include <sys/socket.h>

#include <nlohmann/json.hpp>

#include "common/base/chunks.h"
#include "trainer/run/scripted_model.h"

namespace mqgnn {

Script::Script(int socket) : replies_(fdopen(socket, "r"), std::fclose) {
  if (!replies_) throw InputError("--script is for mqgnn.serve, which gives it a socket");
}

nlohmann::json Script::Ask(const nlohmann::json& request, std::span<float> values) {
  const auto gone = [] { return Error("the Python process that has the model has ended"); };
  const std::string text = request.dump() + "\n";
  const std::scoped_lock lock(mutex_);
  for (std::string_view left = text; !left.empty();) {
    const ssize_t sent = send(fileno(replies_.get()), left.data(), left.size(), MSG_NOSIGNAL);
    if (sent < 0) throw gone();
    left.remove_prefix(sent);
  }
  std::string line;
  for (int next = 0; (next = std::fgetc(replies_.get())) != '\n'; line += static_cast<char>(next)) {
    if (next == EOF) throw gone();
  }
  nlohmann::json reply = nlohmann::json::parse(line);
  if (reply.contains("error")) throw Error("{}", reply["error"].get<std::string>());
  std::vector<float> sent(reply.value("values", size_t{0}));
  if (std::fread(sent.data(), sizeof(float), sent.size(), replies_.get()) != sent.size())
    throw gone();
  if (sent.size() != values.size())
    throw Error("the model gave {} values, and {} were expected", sent.size(), values.size());
  std::ranges::copy(sent, values.begin());
  return reply;
}

Script::Loaded Script::Load(const GraphInfo& graph, bool again) {
  const nlohmann::json reply = Ask({{"load", again}, {"dataset", graph.identity()}}, {});
  return {DescribedModel(reply.at("model").dump()), reply.at("version")};
}

Array<float> Script::Compute(const std::string& version, const DistGraph& graph,
                             std::span<const Seeds* const> seeds, bool vectors, int64_t width) {
  std::vector<NodeId> nodes;  // Of each example in turn.
  std::vector<int64_t> ends;
  std::vector<double> times;
  std::vector<int32_t> relations;
  std::vector<float> features;
  for (const Seeds* some : seeds) {
    const auto& [columns, offsets, entries] = some->readout;
    for (int64_t example = 0; example < some->count; ++example) {
      const int64_t each = offsets.empty() ? 0 : some->readout.rows() / some->count;
      const SparseMatrix::Entry itself{static_cast<Row>(example), 1};
      const auto own =
          each == 0 ? std::span(&itself, 1)
                    : Within(entries, {offsets[each * example], offsets[each * (example + 1)]});
      for (const auto& entry : own) nodes.push_back(some->nodes[Index(entry.column)]);
      ends.push_back(std::ssize(nodes));
      if (!some->times.empty()) times.push_back(some->times[Index(own[0].column)]);
    }
    for (const auto& entry : some->relations.entries) relations.push_back(Index(entry.column));
    features.insert(features.end(), some->features.begin(), some->features.end());
  }
  const Rows ordinals = graph.Read(nodes, kOrdinalColumn);
  Array<float> rows(std::ssize(ends) * width);
  Ask({{"version", version},
       {"vectors", vectors},
       {"ordinals", std::vector(ordinals.As<int64_t>().begin(), ordinals.As<int64_t>().end())},
       {"ends", ends},
       {"times", times},
       {"relations", relations},
       {"features", features}},
      rows.span());
  return rows;
}

}  // namespace mqgnn
