#include "common/base/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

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

template <class T>
void Convert(const std::byte* from, int64_t step, bool swap, std::span<double> out) {
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    std::array<std::byte, sizeof(T)> raw;
    std::memcpy(raw.data(), from + i * step * sizeof(T), sizeof(T));
    if (swap) std::ranges::reverse(raw);
    out[i] = static_cast<double>(std::bit_cast<T>(raw));
  }
}

auto ConverterFor(DType dtype) {
  const bool is_signed = dtype.kind == 'i';
  const bool is_float = dtype.kind == 'f';
  switch (dtype.size) {
    case 1:
      return is_signed ? &Convert<int8_t> : &Convert<uint8_t>;
    case 2:
      if (is_float) return &Convert<_Float16>;
      return is_signed ? &Convert<int16_t> : &Convert<uint16_t>;
    case 4:
      if (is_float) return &Convert<float>;
      return is_signed ? &Convert<int32_t> : &Convert<uint32_t>;
    default:
      if (is_float) return &Convert<double>;
      return is_signed ? &Convert<int64_t> : &Convert<uint64_t>;
  }
}

}  // namespace

NpyFile::NpyFile(const Path& path) : name_(path.string()), file_(path) {
  const std::string_view text = file_.text();
  if (text.starts_with('\x80')) {
    throw InputError("{} is a pickle, which is never loaded; write it again with numpy.save",
                     name_);
  }
  if (text.size() < 12 || !text.starts_with(kMagic)) {
    throw InputError("{} is not a .npy file; write it with numpy.save", name_);
  }
  const size_t length_bytes = text[6] == 1 ? 2 : 4;
  size_t length = 0;
  std::memcpy(&length, &text[8], length_bytes);
  const size_t start = 8 + length_bytes + length;
  if (start > text.size()) throw InputError("{} is cut short inside its header", name_);
  ParseHeader(text.substr(8 + length_bytes, length));

  int64_t bytes = dtype_.size;
  bool overflow = false;
  for (const int64_t extent : shape_) overflow |= __builtin_mul_overflow(bytes, extent, &bytes);
  if (overflow || std::cmp_greater(bytes, text.size() - start)) {
    throw InputError("{} is cut short: its header promises shape {}, but only {} bytes follow",
                     name_, ShapeText(), text.size() - start);
  }
  data_ = file_.bytes().subspan(start, bytes);
}

void NpyFile::ParseHeader(std::string_view header) {
  const std::string_view type = ValueOf(header, "descr");
  const std::string_view order = ValueOf(header, "fortran_order");
  const std::string_view shape = ValueOf(header, "shape");
  if (type.size() < 5 || !(order.starts_with("True") || order.starts_with("False")) ||
      !shape.starts_with('(') || shape.find(')') == std::string_view::npos) {
    throw InputError("{} has a damaged .npy header", name_);
  }
  if (type[2] == 'O') {
    throw InputError(
        "{} holds pickled Python objects, which are never loaded; if you trust it, convert it "
        "with numpy.save(path, numpy.array(numpy.load(path, allow_pickle=True).tolist()))",
        name_);
  }
  const std::optional<DType> dtype = DType::FromCode(type.substr(2, 2));
  if (!dtype || type[4] != type[0]) {
    throw InputError("{} holds {}, not plain numbers; convert it with array.astype", name_,
                     type.substr(0, type.find(',')));
  }
  dtype_ = *dtype;
  big_endian_ = type[1] == '>';
  column_major_ = order.starts_with("True");
  for (std::string extent : SplitText(shape.substr(1, shape.find(')') - 1), ',')) {
    if (extent.empty()) continue;
    if (extent.ends_with('L')) extent.pop_back();  // Written by Python 2.
    shape_.push_back(ParseInteger(extent).value_or(-1));
    if (shape_.back() < 0) throw InputError("{} has a damaged shape in its header", name_);
  }
}

std::string NpyFile::ShapeText() const { return Format("({})", Join(shape_, ", ")); }

bool NpyFile::is_native() const {
  return !column_major_ && !big_endian_ &&
         reinterpret_cast<uintptr_t>(data_.data()) % dtype_.size == 0;
}

int64_t NpyFile::stride(int axis) const {
  int64_t stride = 1;
  for (int other = 0; other < std::ssize(shape_); ++other) {
    if (column_major_ ? other < axis : other > axis) stride *= shape_[other];
  }
  return stride;
}

void NpyFile::Read(int64_t first, int64_t step, std::span<double> out) const {
  ConverterFor(dtype_)(data_.data() + first * dtype_.size, step, big_endian_, out);
}

NpyWriter::NpyWriter(const Path& path, DType dtype, const std::vector<int64_t>& shape)
    : file_(path), remaining_(dtype.size) {
  for (const int64_t extent : shape) remaining_ *= extent;
  std::string header = Format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                              dtype.size == 1 ? '|' : '<', dtype.code(), Join(shape, ", "),
                              shape.size() == 1 ? "," : "");
  header.append(63 - (10 + header.size()) % 64, ' ');  // The data starts on a cache line.
  header += '\n';
  std::string start(kMagic);
  start += {'\1', '\0', static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  start += header;
  remaining_ += std::ssize(start);
  Append(start);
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
