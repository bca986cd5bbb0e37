#include "partition/input_graph.h"
#include "partition/readers/sparse_input.h"
#include "partition/readers/words.h"

namespace mqgnn {
namespace {

struct Header {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t entries = 0;
  bool pattern = false;
  float mirror = 0;  // What an entry is multiplied by across the diagonal; 0 if it stands alone.
  int64_t first_line = 0;
};

Header ReadHeader(const Path& file, const Workspace& workspace) {
  LineReader lines(file, workspace.stream);
  const std::string& name = lines.stream().name();
  const std::string banner = lines.Next() ? ToLower(lines.text()) : "";
  Words words(banner, name, 1);
  words.Next();
  const bool coordinate = words.Next() == "matrix" && words.Next() == "coordinate";
  const std::string_view field = words.Next();
  const std::string_view symmetry = words.Next();
  Header header{.pattern = field == "pattern"};
  if (symmetry == "symmetric") header.mirror = 1;
  if (symmetry == "skew-symmetric") header.mirror = -1;
  if (!coordinate ||
      (!header.pattern && field != "real" && field != "integer" && field != "double") ||
      (header.mirror == 0 && symmetry != "general")) {
    throw InputError(
        "{}:1: expected a coordinate matrix that is real, integer or a pattern, and general, "
        "symmetric or skew-symmetric",
        name);
  }
  Words size = NextHeaderLine(lines);
  header.rows = size.Integer(0, kMaxVertices - 1, "the number of rows");
  header.columns =
      size.Integer(header.mirror == 0 ? 0 : header.rows,
                   header.mirror == 0 ? kMaxVertices - 1 : header.rows, "the number of columns");
  header.entries = size.Integer(0, INT64_MAX, "the number of entries");
  size.RequireEnd();
  header.first_line = lines.line() + 1;
  return header;
}

void Scan(const std::string& file, const Header& header, const Workspace& workspace,
          const EntryVisitor& visit) {
  int64_t found = 0;
  ScanText(file, {' ', '%'}, workspace, [&](const TextBlock& block) {
    std::vector<SparseEntry> entries;
    int64_t listed = 0;
    ForEachLine(block, file, header.first_line, [&](Words& words) {
      if (words.empty()) return;
      const int64_t row = words.Integer(1, header.rows, "the row") - 1;
      const int64_t column = words.Integer(1, header.columns, "the column") - 1;
      const float value = header.pattern ? 1 : words.Number("the value");
      words.RequireEnd();
      ++listed;
      entries.push_back({row, column, value});
      if (header.mirror != 0 && row != column)
        entries.push_back({.row = column, .column = row, .value = header.mirror * value});
    });
    return [&, listed, entries = std::move(entries)] {
      found += listed;
      visit(entries);
    };
  });
  if (found != header.entries) {
    throw InputError("{} promises {} entries, and holds {}", file, FormatCount(header.entries),
                     FormatCount(found));
  }
}

}  // namespace

SparseInput OpenMatrixMarket(const Path& file, const Workspace& workspace) {
  const Header header = ReadHeader(file, workspace);
  return {file,
          "Matrix Market",
          header.rows,
          header.columns,
          1,
          [file, header, &workspace](const EntryVisitor& visit) {
            Scan(file, header, workspace, visit);
          }};
}

}  // namespace mqgnn
