#pragma once

#include <span>
#include <vector>

#include "common/base/files.h"
#include "common/graph/graph_info.h"
#include "common/graph/stored_part.h"

namespace mqgnn {

class DistGraph;

// A dataset folder. Only the manifest and the parts that are asked for need to be there. Missing
// or damaged files are InputErrors that name them.
class Dataset {
 public:
  explicit Dataset(Path folder);

  const Path& folder() const { return folder_; }
  const GraphInfo& info() const { return info_; }
  std::vector<int> AllParts() const;

  // Maps parts, checking the type and shape of each array but reading none of them.
  std::vector<StoredPart> Map(std::span<const int> parts) const;

  // The graph of all parts, mapped so.
  DistGraph MapGraph() const;

  // Reads every file of these parts and compares it with its checksum.
  void Verify(std::span<const int> parts) const;

 private:
  const PartInfo& GetPart(int part) const;
  StoredPart MapPart(int index) const;

  Path folder_;
  GraphInfo info_;
};

}  // namespace mqgnn
