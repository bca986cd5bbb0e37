#include "partition/input_graph.h"
#include "partition/readers/sparse_input.h"
#include "partition/readers/words.h"

namespace mqgnn {
namespace {

struct MetisHeader {
  int64_t nodes = 0;
  int64_t edges = 0;         // Each is listed at both its ends.
  int64_t node_numbers = 0;  // The size and the weights that a node's line starts with.
  bool weighted = false;
  int64_t first_line = 0;
};

// Lines of unequal lengths may as well be another tool's lists of neighbours.
template <class Read>
auto AsMetis(Read read) try {
  return read();
} catch (const InputError& error) {
  throw InputError("{}; if these are adjacency lists, write one edge on each line", error.what());
}

MetisHeader ReadMetisHeader(const Path& file, const Workspace& workspace) {
  LineReader lines(file, workspace.stream);
  Words words = NextHeaderLine(lines);
  MetisHeader header{
      .nodes = words.Integer(0, kMaxVertices - 1, "the number of nodes of a METIS graph"),
      .edges = words.Integer(0, INT64_MAX / 2, "the number of edges of a METIS graph"),
      .first_line = lines.line() + 1};
  const int64_t format = words.empty() ? 0 : words.Integer(0, 111, "the format of a METIS graph");
  const int64_t weights =
      words.empty() ? 1 : words.Integer(0, kMostColumns, "the number of node weights");
  words.RequireEnd();
  if (format % 10 > 1 || format / 10 % 10 > 1) {
    throw InputError("{}: the format of a METIS graph is {}; expected up to three digits of 0 or 1",
                     lines.Where(), format);
  }
  header.node_numbers = format / 100 + format / 10 % 10 * std::max<int64_t>(weights, 1);
  header.weighted = format % 10 == 1;
  return header;
}

void ScanMetis(const std::string& file, const MetisHeader& header, const Workspace& workspace,
               const EntryVisitor& visit) {
  int64_t nodes = 0;
  int64_t ends = 0;
  ScanText(file, {' ', '%'}, workspace, [&](const TextBlock& block) {
    std::vector<SparseEntry> entries;
    int64_t lines = 0;
    ForEachLine(block, file, header.first_line, [&](Words& words) {
      for (int64_t i = 0; i < header.node_numbers && !words.empty(); ++i)
        words.Integer(0, INT64_MAX, "a node's weight");
      while (!words.empty()) {
        const int64_t neighbor = words.Integer(1, header.nodes, "a neighbour") - 1;
        entries.push_back(
            {lines, neighbor, header.weighted ? words.Number("an edge's weight") : 1});
      }
      ++lines;
    });
    return [&, lines, entries = std::move(entries)]() mutable {
      for (SparseEntry& entry : entries) entry.row += nodes;
      if (!entries.empty() && entries.back().row >= header.nodes) {
        throw InputError("{} is a METIS graph of {}, and has lists for more", file,
                         FormatCount(header.nodes, "node"));
      }
      nodes += lines;
      ends += std::ssize(entries);
      visit(entries);
    };
  });
  // The last line may be empty and lack its ending.
  if (ends != 2 * header.edges || nodes + 1 < header.nodes) {
    throw InputError(
        "{} is a METIS graph that promises {} and {}, each listed twice; it has {} with {}", file,
        FormatCount(header.nodes, "node"), FormatCount(header.edges, "edge"),
        FormatCount(nodes, "line"), FormatCount(ends, "neighbour"));
  }
}

}  // namespace

SparseInput OpenMetis(const Path& file, const Workspace& workspace) {
  const MetisHeader header = AsMetis([&] { return ReadMetisHeader(file, workspace); });
  return {file,
          header.node_numbers > 0 ? "METIS graph; its node weights are not used" : "METIS graph",
          header.nodes,
          header.nodes,
          1,
          [file, header, &workspace](const EntryVisitor& visit) {
            AsMetis([&] { ScanMetis(file, header, workspace, visit); });
          }};
}

}  // namespace mqgnn
