#include "common/tables/input_files.h"

#include <glob.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/base/csv.h"
#include "common/base/error.h"
#include "common/base/progress.h"
#include "common/base/text.h"
#include "common/tables/spool.h"

namespace mqgnn {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kRefused = {{
    {"\x28\xB5\x2F\xFD", "is compressed with Zstandard; unpack it, or use gzip"},
    {"\xFD\x37zXZ", "is compressed with xz; unpack it, or use gzip"},
    {"BZh91AY", "is compressed with bzip2; unpack it, or use gzip"},
    {"\x89HDF", "is an HDF5 file; save its arrays with numpy.savez"},
    {"MATLAB ", "is a MATLAB file; save its matrices with scipy.sparse.save_npz"},
    {"\xD0\xCF\x11\xE0", "is an Excel workbook; save the sheet as CSV"},
    {"<?xml", "is XML; export the graph as CSV tables of nodes and edges"},
    {"FEA1", "is Feather version 1; write it again with pyarrow.feather"},
}};

// A first line of two to four numbers, and then lists of unequal lengths.
bool LooksLikeMetis(std::string_view text) {
  const std::string_view lines = text.substr(0, text.find_last_of('\n') + 1);
  std::vector<size_t> lengths;
  for (const std::string& line : SplitText(lines, '\n')) {
    if (line.empty() || line.starts_with('%')) continue;
    if (line.find_first_not_of("0123456789 \t") != std::string::npos) return false;
    CsvReader reader(line, "", {' '});
    reader.Next();
    lengths.push_back(reader.fields().size());
  }
  if (lengths.size() < 3 || lengths[0] < 2 || lengths[0] > 4) return false;
  // An edge list with a few broken lines is to be refused as that.
  const auto like_first = std::count(lengths.begin() + 1, lengths.end(), lengths[0]);
  return 2 * like_first < std::ssize(lengths) - 1 &&
         std::ranges::count(lengths, lengths[1]) < std::ssize(lengths) - 1;
}

void SortByName(std::vector<Path>& files) {
  std::ranges::sort(files, [](const Path& a, const Path& b) {
    // Neo4j keeps the header in a file of its own.
    const auto is_data = [](const Path& file) {
      return PlainName(file).find("header") == std::string::npos;
    };
    if (is_data(a) != is_data(b)) return is_data(b);
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
}

bool Exists(const Path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsKeyFolder(const Path& path) {
  return path.filename().string().find('=') != std::string::npos && fs::is_directory(path);
}

// Such a table keeps the files of deleted rows, and only its log tells which those are.
void RefuseVersionedTable(Path folder) {
  while (IsKeyFolder(folder)) folder = folder.parent_path();
  const bool iceberg =
      folder.filename() == "data" && Exists(folder / "../metadata/version-hint.text");
  const char* kind = Exists(folder / "_delta_log") ? "a Delta"
                     : Exists(folder / ".hoodie")  ? "a Hudi"
                     : iceberg                     ? "an Iceberg"
                                                   : nullptr;
  if (kind == nullptr) return;
  throw InputError("{} is {} table, whose files hold deleted rows too; export it as plain Parquet",
                   folder.empty() ? "." : folder.string(), kind);
}

void AddShards(const Path& path, std::vector<Path>& files) {
  if (!IsKeyFolder(path)) return files.push_back(path);
  for (const Path& entry : ListFolder(path)) AddShards(entry, files);
}

}  // namespace

std::string PlainName(const Path& file) {
  const Path name = ToLower(file.filename().string());
  return name.extension() == ".gz" || name.extension() == ".gzip" ? name.stem() : name;
}

FileKind KindOfFile(const Path& file, const Workspace& workspace) {
  std::string start;
  InputStream(file, {.text = false}).Read(1 << 16, start);
  if (start.starts_with("PAR1")) return FileKind::kParquet;
  if (start.starts_with("ARROW1") || start.starts_with("\xFF\xFF\xFF\xFF")) return FileKind::kArrow;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return FileKind::kZip;
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv) return FileKind::kSafetensors;
  const Path extension = Path(PlainName(file)).extension();
  const bool pickle = start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
  if (start.starts_with("\x93NUMPY") || pickle || extension == ".npy") return FileKind::kNpy;
  for (const auto& [magic, advice] : kRefused) {
    if (start.starts_with(magic)) throw InputError("{} {}", file.string(), advice);
  }
  if (start.size() > 262 && start.substr(257, 5) == "ustar") {
    throw InputError("{} is a tar archive; unpack it, and give the folder", file.string());
  }
  start.clear();
  InputStream(file, workspace.stream).Read(1 << 16, start);
  const std::string_view text = Trim(start);
  if (ToLower(text.substr(0, 14)) == "%%matrixmarket") return FileKind::kMatrixMarket;
  if (extension == ".json" || (text.starts_with('{') && Trim(text.substr(1)).starts_with('"')))
    return FileKind::kJson;
  if (extension == ".graph" || extension == ".mgraph" || extension == ".metis")
    return FileKind::kMetis;
  const bool is_table = extension == ".csv" || extension == ".tsv";
  return !is_table && LooksLikeMetis(std::string_view(start).substr(text.data() - start.data()))
             ? FileKind::kMetis
             : FileKind::kText;
}

FileKind KindOfSource(const std::string& source, const Workspace& workspace) {
  return KindOfFile(FilesOf(source)[0], workspace);
}

std::string MemberOf(const std::string& source) {
  const size_t colon = source.rfind(':');
  if (colon == std::string::npos || Exists(source) || !Exists(source.substr(0, colon))) return "";
  return source.substr(colon + 1);
}

std::vector<Path> ListFolder(const Path& folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename().string().find_first_of("._") != 0) entries.push_back(entry);
  }
  if (error) throw InputError("cannot list {}: {}", folder.string(), error.message());
  SortByName(entries);
  return entries;
}

std::vector<Path> FilesOf(const std::string& source) {
  if (!MemberOf(source).empty()) return {source.substr(0, source.rfind(':'))};
  std::vector<Path> files;
  if (!Exists(source)) {
    glob_t found{};
    glob(source.c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &found);
    files.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    SortByName(files);
    if (files.empty()) throw InputError("{} does not exist", source);
  } else if (fs::is_directory(source)) {
    files = ListFolder(source);
  } else {
    return {source};
  }
  std::vector<Path> shards;
  for (const Path& file : files) AddShards(file, shards);
  if (shards.empty()) throw InputError("the folder {} is empty", source);
  RefuseVersionedTable(shards[0].parent_path());
  return shards;
}

std::shared_ptr<const FileReader> OpenUnpacked(const Path& file, const Workspace& workspace) {
  InputStream stream(file, {.text = false, .most_expansion = workspace.stream.most_expansion});
  auto stored = std::make_shared<FileReader>(file);
  if (!stream.compressed()) return stored;
  Spool unpacked(workspace.folder);
  Progress activity("unpacking " + file.filename().string(), stored->size());
  for (std::string piece; stream.Read(kBlockBytes, piece); piece.clear()) {
    unpacked.Append(piece);
    activity.Reach(stream.position());
  }
  return unpacked.Reopen();
}

}  // namespace mqgnn
