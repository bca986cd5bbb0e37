#include "common/store/dataset.h"

#include <numeric>

#include "common/base/error.h"
#include "common/base/npy.h"
#include "common/graph/dist_graph.h"
#include "common/graph/mapped_part.h"
#include "common/store/layout.h"
#include "common/store/manifest.h"

namespace mqgnn {
namespace {

constexpr int64_t kAnySize = -1;

// Opens the arrays of one part, and keeps their mappings.
class PartFiles {
 public:
  explicit PartFiles(Path folder) : folder_(std::move(folder)) {}

  // Without a `dtype`, any is accepted. The reference is valid until the next call.
  const NpyFile& Open(std::string_view name, std::optional<DType> dtype, int64_t size) {
    const NpyFile& file = files_.emplace_back(folder_ / name);
    const ArrayLayout& layout = file.layout();
    if (!file.is_native() || layout.dtype != dtype.value_or(layout.dtype) ||
        (size != kAnySize && layout.size() != size)) {
      throw InputError("{} is damaged: type {} and shape {} do not match the manifest", file.name(),
                       layout.dtype.code(), layout.ShapeText());
    }
    return file;
  }

  template <class T>
  std::span<const T> View(std::string_view name, int64_t size) {
    const NpyFile& file = Open(name, DType::Of<T>(), size);
    return {reinterpret_cast<const T*>(file.bytes().data()), file.bytes().size() / sizeof(T)};
  }

 private:
  Path folder_;
  std::vector<NpyFile> files_;
};

StoredPart::ColumnData MapColumn(PartFiles& files, const Column& column, Range slots) {
  StoredPart::ColumnData mapped{.first_slot = slots.begin};
  const int64_t nodes = slots.size();
  int64_t size = nodes * column.width;
  if (column.ragged) {
    mapped.offsets = files.View<int64_t>(ColumnOffsetsFile(column.name), nodes + 1);
    size = mapped.offsets.back();
  }
  mapped.data = files.Open(ColumnFile(column.name), column.dtype, size).bytes();
  return mapped;
}

}  // namespace

Dataset::Dataset(Path folder) : folder_(std::move(folder)) {
  const Path manifest = folder_ / kManifestFile;
  if (!std::filesystem::exists(folder_)) {
    const bool has_port = folder_.string().find(':') != std::string::npos;
    throw InputError("the dataset {} does not exist{}", folder_.string(),
                     has_port ? "; a server's address starts with tcp://" : "");
  }
  if (!std::filesystem::exists(manifest)) {
    throw InputError("{} is not a dataset: it has no {}; make one with `mqgnn partition`",
                     folder_.string(), kManifestFile);
  }
  info_ = DecodeManifest(MappedFile(manifest).text(), manifest.string());
}

std::vector<int> Dataset::AllParts() const {
  std::vector<int> parts(info_.parts.size());
  std::iota(parts.begin(), parts.end(), 0);
  return parts;
}

const PartInfo& Dataset::GetPart(int part) const {
  if (part < 0 || part >= info_.num_parts()) {
    throw InputError("{} has no part {}; its parts are 0 to {}", folder_.string(), part,
                     info_.num_parts() - 1);
  }
  if (!std::filesystem::exists(PartFolder(folder_, part))) {
    throw InputError("{} is missing; copy it there, or use only the parts that are here",
                     PartFolder(folder_, part).string());
  }
  return info_.parts[part];
}

std::vector<StoredPart> Dataset::Map(std::span<const int> parts) const {
  std::vector<StoredPart> mapped;
  for (const int part : parts) mapped.push_back(MapPart(part));
  return mapped;
}

StoredPart Dataset::MapPart(int index) const {
  const PartInfo& counts = GetPart(index);
  const auto files = std::make_shared<PartFiles>(PartFolder(folder_, index));
  StoredPart part{.index = index, .ids = PartRanges(info_).range(index), .owner = files};
  part.ordinals = files->View<Ordinal>(ColumnFile(kOrdinalColumn), counts.nodes);
  part.offsets = files->View<int64_t>(kOffsetsFile, counts.nodes + 1);

  const NpyFile& slots = files->Open(kSlotsFile, std::nullopt, counts.edges);
  const DType slot_type = slots.layout().dtype;
  if (slot_type.kind != 'u' || slot_type.size < 2) {
    throw InputError("{} is damaged: slots cannot have type {}", slots.name(), slot_type.code());
  }
  part.slots = slots.bytes().data();
  part.slot_bytes = slot_type.size;
  if (info_.edge_types.size() > 1) {
    part.edge_types = files->View<uint16_t>(kEdgeTypesFile, counts.edges);
  }
  if (info_.weighted) part.edge_weights = files->View<float>(kEdgeWeightsFile, counts.edges);

  part.halo_nodes = files->View<NodeId>(kHaloNodesFile, kAnySize);
  part.halo_ordinals = files->View<Ordinal>(kHaloOrdinalsFile, std::ssize(part.halo_nodes));
  part.halo_degrees = files->View<uint32_t>(kHaloDegreesFile, std::ssize(part.halo_nodes));
  for (const Column& column : info_.columns) {
    part.columns[column.name] =
        MapColumn(*files, column, info_.SlotsOfType(index, column.node_type));
  }
  for (const Split split : kSplits) {
    const int64_t size = counts.items[Index(split)];
    part.splits[Index(split)] = {.nodes = files->View<NodeId>(SplitNodesFile(split), size),
                                 .indices = files->View<int64_t>(SplitIndicesFile(split), size)};
  }
  return part;
}

DistGraph Dataset::MapGraph() const {
  const auto mapped = std::make_shared<MappedPart>(info_, Map(AllParts()));
  return {info_, std::vector<std::shared_ptr<Part>>(info_.parts.size(), mapped)};
}

void Dataset::Verify(std::span<const int> parts) const {
  for (const int part : parts) {
    for (const auto& [name, expected] : GetPart(part).checksums) {
      const Path file = PartFolder(folder_, part) / name;
      const std::string found = FileChecksum(file);
      if (found != expected) {
        throw InputError("{} is damaged: its checksum is {}, not {}; copy or partition it again",
                         file.string(), found, expected);
      }
    }
  }
}

}  // namespace mqgnn
