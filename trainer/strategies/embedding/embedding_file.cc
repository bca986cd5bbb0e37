#include "trainer/strategies/embedding/embedding_file.h"

#include <nlohmann/json.hpp>

#include "trainer/run/tensor_file.h"

namespace mqgnn {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EmbeddingSpec, model, dim, own_context, normalize, slots, layers,
                                   heads, alpha, edge_types)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableLayout, keys, width, rule)

namespace {

using nlohmann::json;

constexpr const char* kKind = "embedding";
constexpr int64_t kLongestHeader = int64_t{16} << 20;
constexpr int64_t kChecksumBytes = 16;

json FieldsOf(const EmbeddingState& state) {
  const std::optional<Score>& best = state.stopping.best;
  return {{"model", state.spec},
          {"table", state.table},
          {"slot_values", state.slot_values},
          {"dataset", state.dataset},
          {"settings", state.settings},
          {"step", state.step},
          {"best_step", state.best_step},
          {"best_score", best ? json(best->metric) : json()},
          {"since_best", state.stopping.since_best},
          {"metrics_bytes", state.metrics_bytes},
          {"awaits_review", state.awaits_review}};
}

EmbeddingState StateOf(const json& fields) {
  EmbeddingState state{.spec = fields.at("model"),
                       .table = fields.at("table"),
                       .slot_values = fields.at("slot_values"),
                       .dataset = fields.at("dataset"),
                       .settings = fields.at("settings"),
                       .step = fields.at("step"),
                       .best_step = fields.at("best_step"),
                       .stopping = {.since_best = fields.at("since_best")},
                       .metrics_bytes = fields.at("metrics_bytes"),
                       .awaits_review = fields.value("awaits_review", false)};
  if (!fields.at("best_score").is_null()) state.stopping.best = Score{fields["best_score"]};
  const EmbeddingSpec& spec = state.spec;
  if (std::min({state.step, state.best_step, state.metrics_bytes, state.table.keys, spec.layers}) <
          0 ||
      std::min(spec.dim, spec.heads) < 1 || spec.dim > 4096 || spec.layers > 16 ||
      spec.dim % spec.heads != 0 || (spec.own_context && spec.layers > 0) ||
      state.table.width != spec.width() || state.table.keys > int64_t{1} << 40 ||
      state.table.rule > SparseRule::kSharedAdam) {
    throw Error("its sizes make no sense");
  }
  return state;
}

// Empty if the file cannot have one.
std::string ReadHeader(const FileReader& file) {
  int64_t length = 0;
  if (file.size() >= 8) file.Read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length <= 0 || length > std::min(kLongestHeader, file.size() - 8)) return "";
  std::string text(length, ' ');
  file.Read(8, std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace

std::string EmbeddingState::Encode() const {
  return FieldsOf(*this).dump() + '\0' +
         std::string(reinterpret_cast<const char*>(tower.data()), tower.size() * sizeof(float));
}

EmbeddingState EmbeddingState::Decode(const std::string& text) {
  const size_t end = text.find('\0');
  EmbeddingState state = StateOf(json::parse(text.substr(0, end)));
  state.tower.resize((text.size() - end - 1) / sizeof(float));
  text.copy(reinterpret_cast<char*>(state.tower.data()), text.size() - end - 1, end + 1);
  return state;
}

EmbeddingWriter::EmbeddingWriter(const Path& file, const EmbeddingState& state) : file_(file) {
  json header = {{"__metadata__",
                  {{"format_version", std::to_string(kEmbeddingFormatVersion)},
                   {kKind, FieldsOf(state).dump()}}}};
  int64_t end = 0;
  const auto add = [&](const char* name, const char* type, int64_t size, int64_t rows,
                       int64_t columns) {
    const int64_t begin = std::exchange(end, end + size * rows * columns);
    header[name] = {{"dtype", type}, {"shape", {rows, columns}}, {"data_offsets", {begin, end}}};
  };
  add("names", "U64", 8, state.table.keys, 2);
  add("table", "F32", 4, state.table.keys, state.table.stride());
  add("tower", "F32", 4, 3, std::ssize(state.tower) / 3);
  add("xxh3", "U8", 1, 1, kChecksumBytes);
  const std::string text = FramedHeader(header.dump());
  Append(std::as_bytes(std::span(text)));
  tower_ = state.tower;
}

void EmbeddingWriter::Append(std::span<const std::byte> bytes) {
  checksum_.Add(bytes);
  file_.Write(bytes);
}

void EmbeddingWriter::Finish() {
  Append(std::as_bytes(std::span(tower_)));
  file_.Write(checksum_.hex());
  file_.Sync();
}

bool EmbeddingFile::Is(const Path& file) {
  const json header = json::parse(ReadHeader(FileReader(file)), nullptr, false);
  return header.contains("__metadata__") && header["__metadata__"].contains(kKind);
}

EmbeddingFile::EmbeddingFile(const Path& file) : file_(file) {
  try {
    Parse();
  } catch (const LaterFormatError& error) {
    throw LaterFormatError("{} {}", file.string(), error.what());
  } catch (const std::exception& error) {
    throw InputError("{} is damaged, or is not from `mqgnn embed`: {}", file.string(),
                     error.what());
  }
}

void EmbeddingFile::Parse() {
  const std::string text = ReadHeader(file_);
  if (text.empty()) throw Error("it is cut short");
  const json header = json::parse(text);
  const json& metadata = header.at("__metadata__");
  if (metadata.contains("model") || metadata.contains("checkpoint"))
    throw LaterFormatError("is from `mqgnn train`, and not from `embed`");
  const std::string description = metadata.at(kKind);
  if (const int64_t version = std::stoll(metadata.at("format_version").get<std::string>());
      version > kEmbeddingFormatVersion) {
    throw LaterFormatError("has format version {}, and this mqgnn reads up to {}; upgrade mqgnn",
                           version, kEmbeddingFormatVersion);
  }
  state_ = StateOf(json::parse(description));
  names_start_ = 8 + std::ssize(text);
  const int64_t tower_start =
      names_start_ + state_.table.keys * (int64_t{sizeof(KeyName)} + 4 * state_.table.stride());
  const int64_t end = file_.size() - kChecksumBytes;
  const int64_t columns = header.at("tower").at("shape").at(1);
  if (end < tower_start || (end - tower_start) % 12 != 0 || (end - tower_start) / 12 != columns)
    throw Error("it is cut short");
  Checksum found;
  std::vector<std::byte> piece(1 << 20);
  for (int64_t at = 0; at < end; at += std::ssize(piece)) {
    piece.resize(std::min(std::ssize(piece), end - at));
    file_.Read(at, piece);
    found.Add(piece);
  }
  std::string expected(kChecksumBytes, ' ');
  file_.Read(end, std::as_writable_bytes(std::span(expected)));
  if (!ChecksumsMatch(found.hex(), expected))
    throw Error("its content does not match its checksum");
  state_.tower.resize(3 * columns);
  file_.Read(tower_start, std::as_writable_bytes(std::span(state_.tower)));
}

void EmbeddingFile::ReadNames(Range keys, KeyName* names) const {
  file_.Read(names_start_ + keys.begin * int64_t{sizeof(KeyName)},
             std::as_writable_bytes(std::span(names, keys.size())));
}

void EmbeddingFile::ReadRows(Range keys, float* rows) const {
  const int64_t stride = state_.table.stride();
  file_.Read(names_start_ + state_.table.keys * int64_t{sizeof(KeyName)} + keys.begin * stride * 4,
             std::as_writable_bytes(std::span(rows, keys.size() * stride)));
}

}  // namespace mqgnn
