#include "trainer/run/tensor_file.h"

#include <array>
#include <numeric>

#include "common/base/ids.h"

namespace mqgnn {
namespace {

using nlohmann::json;

struct FileFormat {
  const char* key;  // Of the description.
  const char* writer;
  int64_t oldest;  // That a release wrote.
  int64_t version;
};

constexpr std::array<FileFormat, 4> kFormats = {{{"model", "`mqgnn train`", 2, 3},
                                                 {"checkpoint", "`mqgnn train`", 2, 3},
                                                 {"embedding", "`mqgnn embed`", 1, 2},
                                                 {"python", "mqgnn.Trainer", 1, 1}}};
constexpr int64_t kLongestHeader = 100'000'000;
constexpr std::string_view kChecksumKey = R"("xxh3":")";
// Stands in the checksum's place while that is worked out.
constexpr std::string_view kBlank = "0000000000000000";

// All before the values: the header's length, and then the header. Empty if it cannot have that.
std::string ReadHead(const FileReader& file) {
  int64_t length = 0;
  if (file.size() >= 8) file.Read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length <= 0 || length > std::min(kLongestHeader, file.size() - 8)) return "";
  std::string head(8 + length, ' ');
  file.Read(0, std::as_writable_bytes(std::span(head)));
  return head;
}

json EntryOf(const Tensor& tensor, int64_t begin) {
  return {{"dtype", tensor.dtype},
          {"shape", tensor.shape},
          {"data_offsets", {begin, begin + tensor.bytes()}}};
}

}  // namespace

int64_t Tensor::bytes() const {
  return std::accumulate(shape.begin(), shape.end(), item_bytes, std::multiplies());
}

TensorWriter::TensorWriter(const Path& file, FileKind kind, const std::string& description,
                           std::span<const Tensor> tensors)
    : file_(file) {
  const FileFormat& format = kFormats[Index(kind)];
  json header = {{"__metadata__",
                  {{"format_version", std::to_string(format.version)},
                   {format.key, description},
                   {"xxh3", kBlank}}}};
  for (int64_t begin = 0; const Tensor& tensor : tensors)
    header[tensor.name] = EntryOf(tensor, std::exchange(begin, begin + tensor.bytes()));
  std::string head = header.dump();
  head.append(-head.size() % 8, ' ');
  const uint64_t length = head.size();
  head.insert(0, reinterpret_cast<const char*>(&length), sizeof(length));
  checksum_at_ = static_cast<int64_t>(head.find(kChecksumKey) + kChecksumKey.size());
  Append(head);
}

void TensorWriter::Finish() {
  file_.WriteAt(checksum_at_, checksum_.hex());
  file_.Sync();
}

bool TensorFile::Is(const Path& file, FileKind kind) {
  const json header = json::parse(ReadHead(FileReader(file)).erase(0, 8), nullptr, false);
  return header.contains("__metadata__") &&
         header["__metadata__"].contains(kFormats[Index(kind)].key);
}

TensorFile::TensorFile(const Path& file, FileKind kind, const Describe& describe) : file_(file) {
  const FileFormat& format = kFormats[Index(kind)];
  try {
    std::string head = ReadHead(file_);
    if (head.empty()) throw Error("it is cut short");
    start_ = std::ssize(head);
    header_ = json::parse(head.substr(8));
    const json& metadata = header_.at("__metadata__");
    const int64_t version = std::stoll(metadata.at("format_version").get<std::string>());
    for (const FileFormat& other : kFormats) {
      if (metadata.contains(other.key) && std::string_view(other.writer) != format.writer)
        throw LaterFormatError("{} is from {}, and not from {}", file_.name(), other.writer,
                               format.writer);
    }
    description_ = metadata.at(format.key);
    if (version < format.oldest)
      throw LaterFormatError("{} has format version {}, which no release wrote", file_.name(),
                             version);
    if (version > format.version) {
      throw LaterFormatError(
          "{} has format version {}, and this mqgnn reads up to {}; upgrade mqgnn", file_.name(),
          version, format.version);
    }
    if (describe) RequireLayout(describe(*this));
    Verify(kind, version, std::move(head));
  } catch (const LaterFormatError&) {
    throw;
  } catch (const std::exception& error) {
    throw InputError("{} is damaged, or is no such file of {}: {}", file_.name(), format.writer,
                     error.what());
  }
}

std::vector<int64_t> TensorFile::ShapeOf(const std::string& name) const {
  return header_.contains(name) ? header_[name].at("shape").get<std::vector<int64_t>>()
                                : std::vector<int64_t>();
}

void TensorFile::RequireLayout(std::span<const Tensor> tensors) const {
  for (int64_t begin = 0; const Tensor& tensor : tensors) {
    auto bytes = static_cast<double>(tensor.item_bytes);
    for (const int64_t size : tensor.shape) bytes *= size < 0 ? NAN : static_cast<double>(size);
    if (!(bytes <= static_cast<double>(file_.size() - start_ - begin)) ||
        header_.at(tensor.name) != EntryOf(tensor, begin))
      throw Error("{} is cut short or has the wrong shape", tensor.name);
    begin += tensor.bytes();
  }
}

// The checksum is of the values and of `head`. The first release's commands had other heads.
void TensorFile::Verify(FileKind kind, int64_t version, std::string head) const {
  std::string expected = header_["__metadata__"].value("xxh3", std::string(kBlank));
  int64_t end = file_.size();
  if (kind == FileKind::kEmbedding && version == 1) {
    file_.Read(end -= std::ssize(expected), std::as_writable_bytes(std::span(expected)));
  } else if (kind != FileKind::kPython && kind != FileKind::kEmbedding && version == 2) {
    head = description_;
  } else if (const size_t at = head.find(kChecksumKey); at != std::string::npos) {
    head.replace(at + kChecksumKey.size(), kBlank.size(), kBlank);
  }
  if (!ChecksumsMatch(FileChecksum(file_, Range{start_, end}, head), expected))
    throw Error("its content does not match its checksum");
}

}  // namespace mqgnn
