#include "common/base/npy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

static_assert(std::endian::native == std::endian::little, "files and messages are little-endian");

constexpr std::string_view kMagic = "\x93NUMPY";

// What follows `'key':` in the header's Python dictionary.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == std::string_view::npos ? "" : Trim(header.substr(colon + 1));
}

ArrayLayout ParseDictionary(std::string_view header, const std::string& name) {
  const std::string_view type = ValueOf(header, "descr");
  const std::string_view order = ValueOf(header, "fortran_order");
  const std::string_view shape = ValueOf(header, "shape");
  if (type.size() < 5 || !(order.starts_with("True") || order.starts_with("False")) ||
      !shape.starts_with('(') || shape.find(')') == std::string_view::npos) {
    throw InputError("{} has a damaged .npy header", name);
  }
  if (type[2] == 'O') {
    throw InputError(
        "{} holds pickled Python objects, which are never loaded; if you trust it, convert it "
        "with numpy.save(path, numpy.array(numpy.load(path, allow_pickle=True).tolist()))",
        name);
  }
  const std::optional<DType> dtype = DType::FromCode(type.substr(2, 2));
  if (!dtype || type[4] != type[0]) {
    throw InputError("{} holds {:.40}, not plain numbers; convert it with array.astype", name,
                     type.substr(0, type.find(',')));
  }
  ArrayLayout layout{
      .dtype = *dtype, .column_major = order.starts_with("True"), .big_endian = type[1] == '>'};
  for (std::string extent : SplitText(shape.substr(1, shape.find(')') - 1), ',')) {
    if (extent.empty()) continue;
    if (extent.ends_with('L')) extent.pop_back();  // Written by Python 2.
    layout.shape.push_back(ParseInteger(extent).value_or(-1));
    if (layout.shape.back() < 0) throw InputError("{} has a damaged shape in its header", name);
  }
  return layout;
}

}  // namespace

int64_t ArrayLayout::size() const {
  if (std::ranges::count(shape, 0) > 0) return 0;
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::string ArrayLayout::ShapeText() const { return Format("({:.200})", Join(shape, ", ")); }

void ArrayLayout::RequireWithin(int64_t file_bytes, const std::string& name) const {
  int64_t bytes = dtype.size;
  bool overflow = false;
  for (const int64_t extent : shape) overflow |= __builtin_mul_overflow(bytes, extent, &bytes);
  if (overflow || bytes > file_bytes - start) {
    throw InputError("{} is cut short: its header promises shape {}, but only {} bytes follow",
                     name, ShapeText(), std::max<int64_t>(file_bytes - start, 0));
  }
}

ArrayLayout ParseNpyHeader(std::string_view start, int64_t file_bytes, const std::string& name) {
  if (start.starts_with('\x80')) {
    throw InputError("{} is a pickle, which is never loaded; write it again with numpy.save", name);
  }
  if (start.size() < 12 || !start.starts_with(kMagic)) {
    throw InputError("{} is not a .npy file; write it with numpy.save", name);
  }
  const size_t length_bytes = start[6] == 1 ? 2 : 4;
  size_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  const size_t end = 8 + length_bytes + length;
  if (end > kLongestNpyHeader) {
    throw InputError("{} has a header over the limit of {}", name, FormatBytes(kLongestNpyHeader));
  }
  if (end > start.size()) throw InputError("{} is cut short inside its header", name);
  ArrayLayout layout = ParseDictionary(start.substr(8 + length_bytes, length), name);
  layout.start = static_cast<int64_t>(end);
  layout.RequireWithin(file_bytes, name);
  return layout;
}

NpyFile::NpyFile(MappedFile file, std::string name)
    : name_(std::move(name)),
      file_(std::move(file)),
      layout_(ParseNpyHeader(file_.text(), std::ssize(file_.text()), name_)) {}

bool NpyFile::is_native() const {
  return !layout_.column_major && !layout_.big_endian && layout_.start % layout_.dtype.size == 0;
}

std::span<const std::byte> NpyFile::bytes() const {
  return file_.bytes().subspan(layout_.start, layout_.size() * layout_.dtype.size);
}

NpyWriter::NpyWriter(const Path& path, DType dtype, const std::vector<int64_t>& shape, bool result)
    : file_(path), remaining_(dtype.size) {
  for (const int64_t extent : shape) remaining_ *= extent;
  std::string header = Format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}){}}}",
                              dtype.size == 1 ? '|' : '<', dtype.code(), Join(shape, ", "),
                              shape.size() == 1 ? "," : "", result ? "" : ", ");
  header.append(63 - (10 + header.size()) % 64, ' ');  // The data starts on a cache line.
  header += '\n';
  std::string start(kMagic);
  start += {'\1', '\0', static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  start += header;
  remaining_ += std::ssize(start);
  bytes_ = remaining_;
  Append(start);
}

bool IsResultArray(std::string_view content) {
  return content.starts_with(kMagic) &&
         content.substr(0, content.find('\n', 10)).find(")}") != std::string_view::npos;
}

void NpyWriter::AppendBytes(std::span<const std::byte> bytes) {
  file_.Write(bytes);
  checksum_.Add(bytes);
  remaining_ -= std::ssize(bytes);
}

std::string NpyWriter::Finish() {
  if (remaining_ != 0) throw Error("an array is {} bytes off its declared shape", remaining_);
  file_.Sync();
  return checksum_.hex();
}

}  // namespace mqgnn
