#include "partition/readers/npy_input.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "common/base/error.h"
#include "common/base/npy.h"

namespace mqgnn {
namespace {

constexpr int64_t kEdgesPerPiece = 1 << 14;

std::optional<NpyFile> OpenIfPresent(const Path& file) {
  if (!std::filesystem::exists(file)) return std::nullopt;
  return NpyFile(file);
}

std::vector<double> ReadVector(const NpyFile& file) {
  if (file.shape().empty() || file.shape()[0] != file.size()) {
    throw InputError("{} has shape {}; expected one value per entry, as (N,) or (N, 1)",
                     file.name(), file.ShapeText());
  }
  std::vector<double> values(file.size());
  file.Read(0, 1, values);
  return values;
}

Vertex ToVertex(double value, int64_t nodes, const NpyFile& file, int64_t position) {
  const bool inside = value >= 0 && value < static_cast<double>(nodes);
  if (!inside || static_cast<Vertex>(value) != value) {
    throw InputError("{}: entry {} names node {}, but nodes are numbered 0 to {}", file.name(),
                     position, value, nodes - 1);
  }
  return static_cast<Vertex>(value);
}

void ScanEdges(const NpyFile& file, int64_t nodes, const EdgeVisitor& visit) {
  const std::vector<int64_t>& shape = file.shape();
  if (file.size() == 0) return;
  if (shape.size() != 2 || (shape[0] != 2 && shape[1] != 2)) {
    throw InputError("{} has shape {}; expected (2, E) or (E, 2)", file.name(), file.ShapeText());
  }
  const int edge_axis = shape[0] == 2 ? 1 : 0;
  const int64_t step = file.stride(edge_axis);
  std::vector<double> sources;
  std::vector<double> targets;
  std::vector<Edge> edges;
  for (int64_t first = 0; first < shape[edge_axis]; first += kEdgesPerPiece) {
    const int64_t count = std::min(kEdgesPerPiece, shape[edge_axis] - first);
    sources.resize(count);
    targets.resize(count);
    edges.resize(count);
    file.Read(first * step, step, sources);
    file.Read(first * step + file.stride(1 - edge_axis), step, targets);
    for (int64_t i = 0; i < count; ++i) {
      edges[i] = {.source = ToVertex(sources[i], nodes, file, first + i),
                  .target = ToVertex(targets[i], nodes, file, first + i)};
    }
    visit(edges);
  }
}

int64_t CountNodes(const NpyFile& edges, const std::vector<std::optional<NpyFile>>& per_node) {
  for (const std::optional<NpyFile>& file : per_node) {
    if (file && !file->shape().empty()) return Narrow<Vertex>(file->shape()[0], "the node count");
  }
  int64_t nodes = 0;
  ScanEdges(edges, kMaxVertices, [&](std::span<const Edge> piece) {
    for (const auto [source, target] : piece) {
      nodes = std::max(nodes, int64_t{std::max(source, target)} + 1);
    }
  });
  return nodes;
}

void ReadLabels(const NpyFile& file, InputGraph& graph) {
  const std::vector<double> values = ReadVector(file);
  if (std::ssize(values) != graph.nodes) {
    throw InputError("{} has {} labels, but there are {} nodes", file.name(), values.size(),
                     graph.nodes);
  }
  std::map<double, int32_t> classes;
  for (size_t node = 0; node < values.size(); ++node) {
    if (std::isnan(values[node]) || values[node] < 0) continue;
    if (values[node] != std::floor(values[node]) || values[node] >= 0x1p53) {
      throw InputError("{}: node {} has the label {}; labels are classes, so whole numbers",
                       file.name(), node, values[node]);
    }
    classes.try_emplace(values[node]);
  }
  for (auto& [value, index] : classes) {
    index = Narrow<int32_t>(graph.label_names.size(), "the number of classes");
    graph.label_names.push_back(std::to_string(static_cast<int64_t>(value)));
  }
  for (const double value : values) graph.labels.push_back(value >= 0 ? classes[value] : kNoLabel);
}

// A list of nodes, or a mask with an entry for each.
std::vector<Vertex> ReadSplit(const NpyFile& file, int64_t nodes) {
  const std::vector<double> values = ReadVector(file);
  const auto is_bit = [](double value) { return value == 0 || value == 1; };
  const bool is_mask = file.dtype().kind == 'b' ||
                       (file.size() == nodes && nodes > 2 && std::ranges::all_of(values, is_bit));
  if (is_mask && file.size() != nodes) {
    throw InputError("{} is a mask of {} entries, but there are {} nodes", file.name(), file.size(),
                     nodes);
  }
  std::vector<Vertex> members;
  for (int64_t i = 0; i < file.size(); ++i) {
    if (!is_mask) members.push_back(ToVertex(values[i], nodes, file, i));
    if (is_mask && values[i] != 0) members.push_back(static_cast<Vertex>(i));
  }
  return members;
}

}  // namespace

void AttachNpyFeatures(const Path& path, InputGraph& graph) {
  const NpyFile file(path);
  const std::vector<int64_t>& shape = file.shape();
  if (shape.empty() || shape.size() > 2 || shape[0] != graph.nodes) {
    throw InputError("{} has shape {}; expected a row for each of the {} nodes", file.name(),
                     file.ShapeText(), graph.nodes);
  }
  graph.feature_width = shape.size() == 2 ? shape[1] : 1;
  graph.read_features = [file, values = std::vector<double>(graph.feature_width)](
                            Vertex node, std::span<float> row) mutable {
    file.Read(node * file.stride(0), file.shape().size() == 2 ? file.stride(1) : 1, values);
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = static_cast<float>(values[column]);
      if (!std::isfinite(row[column])) {
        throw InputError("{}: node {}, column {} is {}; features must be finite 32-bit numbers",
                         file.name(), node, column, values[column]);
      }
    }
  };
}

InputGraph ReadNpyFolder(const Path& folder) {
  if (!std::filesystem::exists(folder)) throw InputError("{} does not exist", folder.string());
  if (!std::filesystem::exists(folder / "edge_index.npy")) {
    throw InputError("{} is not a folder with edge_index.npy; for tables, pass --edges and --nodes",
                     folder.string());
  }
  const NpyFile edges(folder / "edge_index.npy");
  const std::optional<NpyFile> features = OpenIfPresent(folder / "features.npy");
  const std::optional<NpyFile> labels = OpenIfPresent(folder / "labels.npy");

  InputGraph graph{.nodes = CountNodes(edges, {features, labels})};
  graph.scan_edges = std::bind_front(ScanEdges, edges, graph.nodes);
  if (features) AttachNpyFeatures(folder / "features.npy", graph);
  if (labels) ReadLabels(*labels, graph);
  for (const Split split : kSplits) {
    if (const auto file = OpenIfPresent(folder / Format("{}_idx.npy", kSplitNames[Index(split)]))) {
      graph.splits[Index(split)] = ReadSplit(*file, graph.nodes);
      graph.has_split = true;
    }
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    static constexpr std::array<std::string_view, 6> kKnown = {
        "edge_index", "features", "labels", "train_idx", "valid_idx", "test_idx"};
    if (entry.path().extension() == ".npy" &&
        std::ranges::count(kKnown, entry.path().stem().string()) == 0) {
      graph.notes.push_back(Format("ignored {}; the names read are {}",
                                   entry.path().filename().string(), Join(kKnown, ", ")));
    }
  }
  return graph;
}

}  // namespace mqgnn
