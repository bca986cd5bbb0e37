#include "trainer/embed/embedding_file.h"

#include <nlohmann/json.hpp>

namespace mqgnn {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EmbeddingSpec, model, dim, own_context, normalize, slots, layers,
                                   heads, alpha, edge_types)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableLayout, keys, width, rule)

namespace {

using nlohmann::json;

std::string DescriptionOf(const EmbeddingState& state) {
  json fields = {{"model", state.spec},
                 {"table", state.table},
                 {"slot_values", state.slot_values},
                 {"awaits_review", state.awaits_review}};
  fields.update(state.run.ToJson());
  return fields.dump();
}

EmbeddingState StateOf(const std::string& description) {
  const json fields = json::parse(description);
  EmbeddingState state{.spec = fields.at("model"),
                       .table = fields.at("table"),
                       .slot_values = fields.at("slot_values"),
                       .run = RunState::FromJson(fields),
                       .awaits_review = fields.value("awaits_review", false)};
  const EmbeddingSpec& spec = state.spec;
  if (std::min(state.table.keys, spec.layers) < 0 || std::min(spec.dim, spec.heads) < 1 ||
      spec.dim > 4096 || spec.layers > 16 || spec.dim % spec.heads != 0 ||
      (spec.own_context && spec.layers > 0) || state.table.width != spec.width() ||
      state.table.keys > int64_t{1} << 40 || state.table.rule > SparseRule::kSharedAdam) {
    throw Error("its sizes make no sense");
  }
  return state;
}

std::vector<Tensor> LayoutOf(const TableLayout& table, int64_t tower_size) {
  return {{"names", {table.keys, 2}, "U64", 8},
          {"table", {table.keys, table.stride()}},
          {"tower", {3, tower_size}}};
}

}  // namespace

TensorWriter EmbeddingState::Begin(const Path& file) const {
  return {file, FileKind::kEmbedding, DescriptionOf(*this), LayoutOf(table, std::ssize(tower) / 3)};
}

EmbeddingFile::EmbeddingFile(const Path& file)
    : file_(file, FileKind::kEmbedding, [this](const TensorFile& found) {
        state_ = StateOf(found.description());
        return LayoutOf(state_.table, found.ShapeOf("tower").at(1));
      }) {
  state_.tower.resize(3 * file_.ShapeOf("tower")[1]);
  file_.Read(StartOfRow(state_.table.keys), std::span(state_.tower));
}

int64_t EmbeddingFile::StartOfRow(int64_t key) const {
  return state_.table.keys * int64_t{sizeof(KeyName)} + key * state_.table.stride() * 4;
}

void EmbeddingFile::ReadNames(Range keys, KeyName* names) const {
  file_.Read(keys.begin * int64_t{sizeof(KeyName)}, std::span(names, keys.size()));
}

void EmbeddingFile::ReadRows(Range keys, float* rows) const {
  file_.Read(StartOfRow(keys.begin), std::span(rows, keys.size() * state_.table.stride()));
}

EmbeddingState ShareState(Communicator& comm, const std::optional<EmbeddingFile>& file) {
  EmbeddingState state = StateOf(BroadcastString(comm, file ? DescriptionOf(file->state()) : ""));
  state.tower = GatherAll(comm, file ? file->state().tower : std::vector<float>());
  return state;
}

}  // namespace mqgnn
