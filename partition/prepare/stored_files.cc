#include "partition/prepare/stored_files.h"

#include "common/base/error.h"
#include "common/base/text.h"
#include "partition/prepare/named_columns.h"
#include "partition/prepare/text_columns.h"
#include "partition/readers/stored_ids.h"

namespace mqgnn {
namespace {

constexpr int64_t kLargestFile = int64_t{16} << 20;

std::string ContentOf(const Path& file) {
  const FileReader reader(file);
  if (reader.size() > kLargestFile)
    throw InputError("{} is over the limit of {}", file.string(), FormatBytes(kLargestFile));
  std::string content(reader.size(), '\0');
  reader.Read(0, std::as_writable_bytes(std::span(content)));
  return content;
}

}  // namespace

void StoreFiles(const Path& root, InputGraph& graph) {
  std::vector<NodeColumn> added;
  for (const NodeColumn& paths : graph.columns) {
    const std::string& name = paths.column.name;
    if (SplitText(name, '.').back() != kPathColumn) continue;
    const int64_t first = OrdinalsOf(graph, paths.column.node_type).begin;
    const TextScan scan = [=, ids = graph.columns[0]](const auto& visit) {
      paths.scan([&](const RowBlock& block) {
        for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
          std::string content;
          try {
            if (!block.text(row).empty()) content = ContentOf(root / block.text(row));
          } catch (const Error& error) {
            throw InputError("node \"{:.100}\": {}", IdAt(ids, first + row), error.what());
          }
          visit(content);
        }
      });
    };
    added.push_back(
        TextColumn(name.substr(0, name.size() - kPathColumn.size()).append(kFileColumn), scan));
    added.back().column.node_type = paths.column.node_type;
  }
  if (added.empty())
    throw InputError("--store-files needs each node's path; name its column with --path-column");
  for (NodeColumn& column : added) PutColumn(std::move(column), graph);
}

}  // namespace mqgnn
