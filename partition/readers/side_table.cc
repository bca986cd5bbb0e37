#include "partition/readers/side_table.h"

#include <cmath>
#include <set>

#include "common/base/error.h"
#include "partition/readers/id_rules.h"
#include "partition/readers/node_table.h"

namespace mqgnn {
namespace {

using RowOfNode = std::shared_ptr<std::vector<Vertex>>;

RowOfNode MatchRows(const NodeTable& table, const NodeSet& rows, const Reading& reading,
                    NodeSet& nodes) {
  const auto row_of = std::make_shared<std::vector<Vertex>>();
  if (!table.id) {
    nodes.RequireCount(rows.count(), rows.origin(), "row");
    for (int64_t row = 0; row < rows.count(); ++row) row_of->push_back(static_cast<Vertex>(row));
    return row_of;
  }
  IdRules rules(reading.options, "row");
  Vertex row = 0;
  int64_t joined = 0;
  rows.ForEachId([&](std::string_view id) {
    const Vertex node = rules.Find(nodes, id, [&] { return rows.origin(); });
    row_of->resize(nodes.count(), kNoVertex);
    node == kNoVertex ? rules.Skip() : static_cast<void>((*row_of)[node] = row);
    joined += node == kNoVertex ? 0 : 1;
    ++row;
  });
  row_of->resize(nodes.count(), kNoVertex);
  rules.Finish(joined);
  return row_of;
}

FeatureBlock ByNode(FeatureBlock block, const RowOfNode& row_of) {
  block.rows = std::ssize(*row_of);
  block.read = [row_of, read = block.read, width = block.width,
                gap = block.category_of.empty() ? NAN : 0.0F](Range wanted, float* out) {
    for (int64_t node = wanted.begin; node < wanted.end; ++node, out += width) {
      const int64_t row = (*row_of)[node];
      row == kNoVertex ? static_cast<void>(std::fill_n(out, width, gap))
                       : read({row, row + 1}, out);
    }
  };
  return block;
}

}  // namespace

void JoinSideTable(NodeTable& table, const NodeSpec& spec, Reading& reading, NodeSet& nodes) {
  Reading apart = reading;  // Its rows are no further nodes.
  NodeSet rows("", apart);
  ReadNodeTable(table, spec, apart, rows);
  rows.DropIndex();
  const RowOfNode row_of = MatchRows(table, rows, reading, nodes);
  const auto by_node = [&](TextSpool& texts) {
    auto ordered = std::make_shared<TextSpool>(reading.workspace.folder);
    for (const Vertex row : *row_of) ordered->Append(row == kNoVertex ? "" : texts.At(row));
    return ordered;
  };
  const int64_t lacking = std::ranges::find(*row_of, kNoVertex) - row_of->begin();
  for (const FeatureBlock& block : rows.features) {
    if (!table.id && spec.id_column != "none" && block.category_of.empty())
      RefuseIdsAsFeature(block, nodes);
    if (block.category_of.empty() && !block.gaps_expected && lacking < nodes.count()) {
      throw InputError(
          "{} has no row for node \"{:.100}\"; add one, or pass --fill-missing mean or zero",
          rows.origin(), nodes.IdOf(lacking));
    }
    nodes.features.push_back(table.id ? ByNode(block, row_of) : block);
  }
  if (rows.labels.texts)
    nodes.labels = {rows.origin(), by_node(*rows.labels.texts), rows.labels.kind};
  for (const auto& [name, texts] : rows.texts) nodes.texts[name] = by_node(*texts);
  if (rows.times) nodes.times = rows.times->Picked(*row_of, reading.workspace.folder);
  nodes.has_split |= rows.has_split;
  for (int64_t node = 0; const Vertex row : *row_of) {
    if (row < rows.splits.size() && rows.splits[row] != kNoSplit)
      nodes.SetSplit(node, kSplits[rows.splits[row]]);
    ++node;
  }
}

void RefuseIdsAsFeature(const FeatureBlock& block, const NodeSet& nodes) {
  const int64_t rows = std::min(
      block.rows, std::clamp<int64_t>(kBlockBytes / std::max<int64_t>(block.width, 1), 3, 1000));
  if (rows < 3 || block.width < 2) return;
  std::vector<float> values(rows * block.width);
  block.read({0, rows}, values.data());
  std::set<int64_t> ids;
  for (int64_t row = 0; row < rows; ++row) {
    const float value = values[row * block.width];
    if (!(std::abs(value) < 0x1p62) || value != std::floor(value)) return;
    const auto id = static_cast<int64_t>(value);
    const bool from_one = !nodes.has_ids() && id == nodes.count();
    if ((!from_one && nodes.Find(std::to_string(id)) == kNoVertex) || !ids.insert(id).second)
      return;
  }
  throw InputError(
      "{}: the first column looks like the nodes' ids; pass --id-column 1 to join by it, or "
      "--id-column none if it is a feature, and the rows are in the nodes' order",
      block.origin);
}

}  // namespace mqgnn
