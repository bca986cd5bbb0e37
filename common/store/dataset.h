#pragma once

#include <map>
#include <span>
#include <vector>

#include "common/base/watched_file.h"
#include "common/graph/graph_info.h"
#include "common/graph/stored_part.h"

namespace mqgnn {

class DistGraph;

// A dataset folder. Only the manifest and the parts that are asked for need to be there. Missing
// or damaged files are InputErrors that name them. The folder is opened once, so it stays the same
// if a link to it is switched. For one thread at a time.
class Dataset {
 public:
  explicit Dataset(Path folder);

  const Path& folder() const { return folder_; }
  Path Location() const;  // Where it is now, without links.
  const GraphInfo& info() const { return info_; }
  std::vector<int> AllParts() const;

  // Maps parts, checking the type and shape of each array but reading none of them.
  std::vector<StoredPart> Map(std::span<const int> parts) const;

  // The graph of all parts, mapped so.
  DistGraph MapGraph() const;

  WatchedFile MapFile(int part, std::string_view name) const;

  // Reads every file of these parts and compares it with its checksum. From then on, a file is
  // mapped only if it is still the same.
  void Verify(std::span<const int> parts, int threads = 1) const;

 private:
  const PartInfo& GetPart(int part) const;
  bool IsPaged() const;  // Whether the parts that are here are too large for the memory.
  StoredPart MapPart(int index, bool paged) const;
  FileReader OpenFile(const Path& inside) const;

  Path folder_;
  std::shared_ptr<Descriptor> opened_;
  GraphInfo info_;
  mutable std::map<std::string, std::string> verified_;  // Each file's stamp, by its name.
};

}  // namespace mqgnn
