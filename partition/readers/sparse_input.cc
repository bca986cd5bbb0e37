#include "partition/readers/sparse_input.h"

#include "common/base/error.h"
#include "common/tables/input_files.h"

namespace mqgnn {

std::optional<SparseInput> OpenSparse(const std::string& source, const Workspace& workspace) {
  const std::vector<Path> files = FilesOf(source);
  const FileKind kind = KindOfFile(files[0], workspace);
  std::optional<SparseInput> matrix;
  if (kind == FileKind::kMatrixMarket) matrix = OpenMatrixMarket(files[0], workspace);
  if (kind == FileKind::kMetis) matrix = OpenMetis(files[0], workspace);
  if (kind == FileKind::kZip || kind == FileKind::kSafetensors) {
    const std::unique_ptr<Archive> archive = OpenArchive(files[0], workspace);
    if (HasSparse(*archive, MemberOf(source))) matrix = OpenScipy(*archive, MemberOf(source));
  }
  if (matrix && files.size() > 1) {
    throw InputError("{} is a sparse matrix, which cannot be one of several shards",
                     files[0].string());
  }
  return matrix;
}

}  // namespace mqgnn
