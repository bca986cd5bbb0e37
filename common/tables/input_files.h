#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/tables/workspace.h"

// A *source* is how a user names some input: a file, a folder of shards, a glob, or one array of an
// archive, as in graph.npz:edges.
namespace mqgnn {

enum class FileKind : uint8_t {
  kText,
  kParquet,
  kArrow,
  kNpy,
  kZip,
  kSafetensors,
  kMatrixMarket,
  kMetis,
  kJson,
};

inline bool IsTable(FileKind kind) {
  return kind == FileKind::kText || kind == FileKind::kParquet || kind == FileKind::kArrow;
}

// By content, through gzip; METIS graphs also by name. Throws for a known kind that is not read.
FileKind KindOfFile(const Path& file, const Workspace& workspace);

// Of a source's first file.
FileKind KindOfSource(const std::string& source, const Workspace& workspace);

// A source's files, in the order of their names, with numbers compared by value. Those in
// folders such as year=2024 are among them. Never empty.
std::vector<Path> FilesOf(const std::string& source);

// The array that a source names within its file, if any.
std::string MemberOf(const std::string& source);

// A folder's entries, in the same order, without hidden files and markers such as _SUCCESS.
std::vector<Path> ListFolder(const Path& folder);

// A file's name in lower case, without .gz or .gzip.
std::string PlainName(const Path& file);

// For reading at any offset. A gzip file is first unpacked into the workspace.
std::shared_ptr<const FileReader> OpenUnpacked(const Path& file, const Workspace& workspace);

}  // namespace mqgnn
