#include "common/store/dataset.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <future>
#include <mutex>
#include <numeric>

#include "common/base/chunks.h"
#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/npy.h"
#include "common/graph/dist_graph.h"
#include "common/graph/mapped_part.h"
#include "common/store/layout.h"
#include "common/store/manifest.h"

namespace mqgnn {
namespace {

constexpr int64_t kAnySize = -1;

// A hint: rows are read at random, and each small page would cost a lookup.
void PreferHugePages(const MappedFile& file) {
  madvise(const_cast<char*>(file.text().data()), file.text().size(), MADV_HUGEPAGE);
}

// Plain reads would leave a file in the system's cache in small pages, for all later mappings too.
void CacheInHugePages(const FileReader& file) {
  constexpr int64_t kHugePage = 2 << 20;
  const MappedFile mapping(file);
  PreferHugePages(mapping);
  for (const Range page : Chunks(file.size(), kHugePage)) {
    char* first = const_cast<char*>(mapping.text().data()) + page.begin;
    madvise(first, 1, kPopulateRead);
    madvise(first, page.size(), MADV_DONTNEED);  // It stays cached, but is not resident here.
  }
}

// Opens the arrays of one part, and keeps their mappings, which may outlive the dataset.
class PartFiles {
 public:
  PartFiles(const Dataset& dataset, int part, bool paged)
      : dataset_(&dataset), part_(part), paged_(paged) {}

  // Without a `dtype`, any is accepted. The reference is valid until the next call.
  const NpyFile& Open(std::string_view name, std::optional<DType> dtype, int64_t size) {
    const MappedFile mapping = watched_.emplace_back(dataset_->MapFile(part_, name)).mapping;
    if (!paged_) PreferHugePages(mapping);
    const NpyFile& file =
        files_.emplace_back(mapping, PartFolder(dataset_->folder(), part_) / name);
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
  const Dataset* dataset_;
  int part_;
  bool paged_;
  std::vector<WatchedFile> watched_;
  std::vector<NpyFile> files_;
};

bool IsAbsent(const Descriptor& folder, const Path& inside) {
  return faccessat(folder.get(), inside.c_str(), F_OK, 0) != 0 && errno != EACCES;
}

// Roughly, if the manifest does not say.
int64_t BytesOf(const GraphInfo& info, int part) {
  const PartInfo& counts = info.parts[part];
  return counts.bytes > 0 ? counts.bytes : 4 * (counts.edges + counts.nodes * info.feature_width());
}

StoredPart::ColumnData MapColumn(PartFiles& files, const Column& column, Range slots) {
  StoredPart::ColumnData mapped{.first_slot = slots.begin};
  const int64_t nodes = slots.size();
  int64_t size = nodes * column.width;
  if (column.ragged) {
    mapped.offsets = files.View<int64_t>(ColumnOffsetsFile(column.name), nodes + 1);
    size = mapped.offsets.back();
  }
  mapped.data = files.Open(ColumnFile(column.name), column.stored_type(), size).bytes();
  return mapped;
}

}  // namespace

Dataset::Dataset(Path folder)
    : folder_(std::move(folder)),
      opened_(std::make_shared<Descriptor>(open(folder_.c_str(), O_PATH | O_CLOEXEC))) {
  if (!*opened_) {
    if (errno != ENOENT)
      throw InputError("cannot open {}: {}", folder_.string(), LastSystemError());
    const bool has_port = folder_.string().find(':') != std::string::npos;
    throw InputError("the dataset {} does not exist{}", folder_.string(),
                     has_port ? "; a server's address starts with tcp://" : "");
  }
  if (IsAbsent(*opened_, kManifestFile)) {
    throw InputError("{} is not a dataset: it has no {}; make one with `mqgnn partition`",
                     folder_.string(), kManifestFile);
  }
  const FileReader manifest = OpenFile(kManifestFile);
  std::string text(manifest.size(), '\0');
  manifest.Read(0, std::as_writable_bytes(std::span(text)));
  info_ = DecodeManifest(text, manifest.name());
}

Path Dataset::Location() const { return ShownPath(PathThrough(*opened_)); }

FileReader Dataset::OpenFile(const Path& inside) const {
  return {*opened_, inside, folder_ / inside};
}

WatchedFile Dataset::MapFile(int part, std::string_view name) const {
  const FileReader file = OpenFile(PartFolder("", part) / name);
  WatchedFile watched(file);
  if (const auto stamp = verified_.find(file.name());
      stamp != verified_.end() && stamp->second != file.Stamp())
    throw InputError("{} has changed since it was verified", file.name());
  return watched;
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
  if (IsAbsent(*opened_, PartFolder("", part))) {
    throw InputError("{} is missing; copy it there, or use only the parts that are here",
                     PartFolder(folder_, part).string());
  }
  return info_.parts[part];
}

bool Dataset::IsPaged() const {
  int64_t bytes = 0;  // Other processes may map the other parts that are here.
  for (const int part : AllParts()) {
    if (!IsAbsent(*opened_, PartFolder("", part))) bytes += BytesOf(info_, part);
  }
  return bytes > AvailableMemory() / 5 * 4;
}

std::vector<StoredPart> Dataset::Map(std::span<const int> parts) const {
  const bool paged = IsPaged();
  std::vector<StoredPart> mapped;
  for (const int part : parts) mapped.push_back(MapPart(part, paged));
  return mapped;
}

StoredPart Dataset::MapPart(int index, bool paged) const {
  const PartInfo& counts = GetPart(index);
  const auto files = std::make_shared<PartFiles>(*this, index, paged);
  StoredPart part{
      .index = index, .ids = PartRanges(info_).range(index), .owner = files, .paged = paged};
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
  for (const Column& column : info_.edge_columns) {
    const NpyFile& file =
        files->Open(EdgeColumnFile(column.name), column.dtype, counts.edges * column.width);
    part.edge_columns[column.name] = {file.bytes().data(), column.row_bytes()};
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

void Dataset::Verify(std::span<const int> parts, int threads) const {
  const bool paged = IsPaged();
  std::vector<std::pair<Path, std::string>> files;  // With their checksums.
  for (const int part : parts) {
    for (const auto& [name, expected] : GetPart(part).checksums)
      files.emplace_back(PartFolder("", part) / name, expected);
  }
  std::mutex stamps;
  std::atomic<size_t> next = 0;
  const auto verify = [&] {
    for (size_t at = next++; at < files.size(); at = next++) {
      const FileReader file = OpenFile(files[at].first);
      const std::string stamp = file.Stamp();
      if (!paged) CacheInHugePages(file);
      if (const std::string found = FileChecksum(file); found != files[at].second) {
        next = files.size();
        throw InputError("{} is damaged: its checksum is {}, not {}; copy or partition it again",
                         file.name(), found, files[at].second);
      }
      const std::scoped_lock lock(stamps);
      verified_[file.name()] = stamp;
    }
  };
  std::vector<std::future<void>> helpers;
  while (std::ssize(helpers) + 1 < threads)
    helpers.push_back(std::async(std::launch::async, verify));
  verify();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace mqgnn
