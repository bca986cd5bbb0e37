#include "partition/prepare/named_columns.h"

#include <algorithm>
#include <cmath>

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/graph/edge_data.h"
#include "common/graph/hashed_columns.h"
#include "common/graph/sparse_rows.h"
#include "partition/prepare/stored_files.h"
#include "partition/prepare/text_columns.h"
#include "partition/readers/input_array.h"
#include "partition/readers/stored_ids.h"

namespace mqgnn {
namespace {

constexpr auto kOwnNames = std::to_array<std::string_view>(
    {kOrdinalColumn, kIdColumn, kLabelColumn, kTextColumn, kPathColumn, kGraphColumn, kFileColumn,
     "slots", "valid_links", "test_links", "valid_pairs", "test_pairs"});

// With its name and its type of node.
Column ColumnCalled(const std::string& name, const GraphInfo& info) {
  Column column{.name = name};
  std::string own = name;
  if (const std::vector<std::string>& types = info.node_types; types.size() > 1) {
    const auto type = std::ranges::find(types, name.substr(0, name.find('.')));
    if (type == types.end() || *type == name) {
      throw InputError("--columns: \"{:.100}\" needs one of the types {} and a dot in front", name,
                       Join(types, ", "));
    }
    column.node_type = static_cast<int>(type - types.begin());
    own = name.substr(type->size() + 1);
  }
  const auto plain = [](unsigned char c) { return c < 128 && (std::isalnum(c) != 0 || c == '_'); };
  if (own.empty() || own.size() > 100 || !std::ranges::all_of(own, plain)) {
    throw InputError(
        "--columns: a column is called \"{:.100}\"; use up to 100 letters, digits and _", own);
  }
  if (std::ranges::count(kOwnNames, own) > 0 || (own == kTimeColumn && info.timed()))
    throw InputError("--columns: a dataset has its own use for the name {}; choose another", own);
  return column;
}

bool HoldsFeatures(const Column& column) {
  return SplitText(column.name, '.').back() == kFeatureColumn;
}

// `fill` writes the bytes of some rows.
NodeColumn InBlocks(const Column& column, int64_t rows,
                    const std::function<void(Range, std::span<std::byte>)>& fill) {
  const auto scan = [=](const RowVisitor& visit) {
    std::vector<std::byte> data;
    for (const Range piece : Chunks(rows, CeilDiv(kBlockBytes, column.row_bytes()))) {
      data.resize(piece.size() * column.row_bytes());
      fill(piece, data);
      visit({piece, data});
    }
  };
  return {column, scan, rows * column.row_bytes()};
}

NodeColumn ReadNamed(Column column, const std::string& source, const Workspace& workspace,
                     const InputGraph& graph) {
  const std::vector<StoredArray> shards = OpenArrays(source, {}, workspace);
  const InputArray array(shards);
  const Range nodes = OrdinalsOf(graph, column.node_type);
  if (array.rows() != nodes.size() || array.columns() == 0) {
    throw InputError("{} has shape {}, and the column {} needs a row for each of {}", array.name(),
                     array.shape_text(), column.name, FormatCount(nodes.size(), "node"));
  }
  column.width = array.columns();
  column.dtype = HoldsFeatures(column) ? DType::Of<float>() : array.dtype();
  if (HoldsFeatures(column)) {
    return InBlocks(column, nodes.size(), [=, ids = graph.columns[0]](Range rows, auto bytes) {
      const std::span values(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float));
      array.Read(rows, values.data());
      const int64_t at =
          std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); }) -
          values.begin();
      if (at == std::ssize(values)) return;
      throw InputError("{}: feature {} of node \"{:.100}\" is not finite", array.name(),
                       at % column.width + 1,
                       IdAt(ids, nodes.begin + rows.begin + at / column.width));
    });
  }
  const StoredArray& stored = shards[0];
  if (shards.size() > 1 || stored.from_text || stored.bfloat16 || stored.layout.big_endian ||
      (stored.layout.column_major && column.width > 1)) {
    throw InputError(
        "{}: a named column is stored as it is, so it must be one little-endian array in C order, "
        "and neither text nor bfloat16",
        array.name());
  }
  return InBlocks(column, nodes.size(),
                  [stored, size = column.row_bytes()](Range rows, auto bytes) {
                    stored.file->Read(stored.layout.start + rows.begin * size, bytes);
                  });
}

// Hashed columns are too wide for a file with both.
NodeColumn AppendToSparse(const NodeColumn& sparse, const NodeColumn& dense, const Path& folder) {
  Spool vectors(folder);
  dense.scan([&](const RowBlock& block) { vectors.AppendBytes(block.data); });
  const auto all = std::make_shared<TextSpool>(folder);
  std::vector<float> vector(dense.column.width);
  sparse.scan([&](const RowBlock& block) {
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
      vectors.Read<float>(row * dense.column.width, vector);
      std::vector<SparseValue> values;
      AppendSparse(vector, values);
      for (SparseValue& each : values) each.column += static_cast<uint32_t>(sparse.column.width);
      all->Append(std::string(block.text(row))
                      .append(reinterpret_cast<const char*>(values.data()),
                              values.size() * sizeof(SparseValue)));
    }
  });
  Column column = sparse.column;
  column.width += dense.column.width;
  return {column, [all](const RowVisitor& visit) { all->Scan(visit); },
          all->bytes() + 8 * all->size()};
}

}  // namespace

Range OrdinalsOf(const InputGraph& graph, int type) {
  if (type == kAllTypes) return {0, graph.nodes};
  const bool last = type + 1 == std::ssize(graph.type_starts);
  return {graph.type_starts[type], last ? graph.nodes : graph.type_starts[type + 1]};
}

void PutColumn(NodeColumn added, InputGraph& graph) {
  const std::string& name = added.column.name;
  std::erase_if(graph.columns, [&](const NodeColumn& each) { return each.column.name == name; });
  std::erase_if(graph.info.transforms, [&](const Transform& each) { return each.column == name; });
  graph.columns.push_back(std::move(added));
}

void AddNamedColumns(const std::string& list, const Workspace& workspace, InputGraph& graph) {
  std::vector<std::string> names;
  for (const std::string& entry : SplitText(list, ',')) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos || equals + 1 == entry.size())
      throw InputError("--columns has \"{:.100}\"; expected NAME=FILE", entry);
    const Column column = ColumnCalled(std::string(Trim(entry.substr(0, equals))), graph.info);
    if (std::ranges::count(names, column.name) > 0)
      throw InputError("--columns names {} twice", column.name);
    names.push_back(column.name);
    PutColumn(ReadNamed(column, entry.substr(equals + 1), workspace, graph), graph);
  }
}

void AddEncodedFeatures(const std::string& entry, const std::string& encoder,
                        const Workspace& workspace, InputGraph& graph) {
  const std::string name = entry.substr(0, entry.find('='));
  const std::vector<std::string> about = SplitText(encoder, ',');
  const int64_t kept = about.size() < 3 ? -1 : ParseInteger(about[0]).value_or(-1);
  if (kept < 0 || entry.empty()) throw InputError("--encoded-by is for `mqgnn encode`");
  std::vector<Transform> transforms = graph.info.transforms;
  std::erase_if(transforms,
                [&](const Transform& each) { return kept == 0 && each.column == name; });
  const auto earlier = std::ranges::find(graph.columns, name,
                                         [](const NodeColumn& each) { return each.column.name; });
  std::vector<std::string> names;
  if (kept > 0 && earlier != graph.columns.end()) names = earlier->column.field_names;
  const bool hashed = kept > 0 && FindTransform(transforms, kHashedColumns, name) != nullptr;
  const NodeColumn own = hashed ? *earlier : NodeColumn();
  AddNamedColumns(entry, workspace, graph);
  if (hashed) graph.columns.back() = AppendToSparse(own, graph.columns.back(), workspace.folder);
  Column& column = graph.columns.back().column;
  while (!names.empty() && std::ssize(names) < column.width)
    names.push_back(Format("vector[{}]", std::ssize(names) - kept));
  column.field_names = names;
  transforms.push_back(
      {std::string(kEncode), name, {about.begin() + 1, about.end()}, {static_cast<double>(kept)}});
  graph.info.transforms = transforms;
}

}  // namespace mqgnn
