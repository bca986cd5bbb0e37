#include "partition/readers/input_array.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "common/base/bfloat16.h"
#include "common/base/error.h"
#include "common/tables/cells.h"
#include "common/tables/input_files.h"
#include "common/tables/spool.h"
#include "common/tables/table.h"
#include "partition/readers/archive.h"

namespace mqgnn {
namespace {

template <class From, class To>
void Convert(std::span<std::byte> raw, bool swap, To* out, int64_t step) {
  const int64_t count = std::ssize(raw) / int64_t{sizeof(From)};
  for (int64_t i = 0; swap && i < count; ++i)
    std::ranges::reverse(raw.subspan(i * sizeof(From), sizeof(From)));
  for (int64_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(&value, raw.data() + i * sizeof(From), sizeof(From));
    if constexpr (std::is_same_v<From, Bfloat16>) {
      out[i * step] = ToFloat(value);
    } else {
      out[i * step] = static_cast<To>(value);
    }
  }
}

template <class To>
auto ConverterFor(const StoredArray& array) {
  const bool is_signed = array.layout.dtype.kind == 'i';
  const bool is_float = array.layout.dtype.kind == 'f';
  switch (array.layout.dtype.size) {
    case 1:
      return is_signed ? &Convert<int8_t, To> : &Convert<uint8_t, To>;
    case 2:
      if (is_float) return array.bfloat16 ? &Convert<Bfloat16, To> : &Convert<_Float16, To>;
      return is_signed ? &Convert<int16_t, To> : &Convert<uint16_t, To>;
    case 4:
      if (is_float) return &Convert<float, To>;
      return is_signed ? &Convert<int32_t, To> : &Convert<uint32_t, To>;
    default:
      if (is_float) return &Convert<double, To>;
      return is_signed ? &Convert<int64_t, To> : &Convert<uint64_t, To>;
  }
}

// Reads consecutive elements to every `step`-th place of `out`.
template <class To>
void ReadRun(const StoredArray& array, int64_t first, int64_t count, To* out, int64_t step) {
  const ArrayLayout& layout = array.layout;
  const int64_t offset = layout.start + first * layout.dtype.size;
  if (layout.dtype == DType::Of<To>() && !layout.big_endian && step == 1) {
    return array.file->Read(offset, std::as_writable_bytes(std::span(out, count)));
  }
  const size_t bytes = count * layout.dtype.size;
  const auto raw = std::make_unique_for_overwrite<std::byte[]>(bytes);
  array.file->Read(offset, {raw.get(), bytes});
  ConverterFor<To>(array)({raw.get(), bytes}, layout.big_endian, out, step);
}

void Transpose(ArrayLayout& layout) {
  std::swap(layout.shape[0], layout.shape[1]);
  layout.column_major = !layout.column_major;
}

// One or two columns may be node numbers, so they keep all their digits.
template <class T>
StoredArray ReadNumbers(Table& table, const Workspace& workspace) {
  Spool spool(workspace.folder);
  const int64_t columns = std::ssize(table.columns());
  int64_t rows = 0;
  table.Scan([&](const TableBlock& block) {
    std::vector<T> values;
    std::string scratch;
    for (int64_t i = 0; i < block.rows() * columns; ++i) {
      const std::string_view cell = block.Cell(i / columns, i % columns, scratch);
      const std::optional<double> value = ParseCell(cell, false);
      if (!value && !IsMissing(cell)) {
        throw InputError("{}: \"{:.60}\" is not a number", block.Where(i / columns), cell);
      }
      values.push_back(static_cast<T>(value.value_or(NAN)));
    }
    return [&, values = std::move(values)] {
      spool.Append(values);
      rows += block.rows();
    };
  });
  return {table.name(),
          spool.Reopen(),
          {.dtype = DType::Of<T>(), .shape = {rows, columns}},
          false,
          true};
}

}  // namespace

StoredArray OpenNpy(std::shared_ptr<const FileReader> file, std::string name) {
  std::string start(std::min(file->size(), kLongestNpyHeader), '\0');
  file->Read(0, std::as_writable_bytes(std::span(start)));
  ArrayLayout layout = ParseNpyHeader(start, file->size(), name);
  return {std::move(name), std::move(file), std::move(layout)};
}

InputArray::InputArray(std::vector<StoredArray> shards, int64_t columns)
    : shards_(std::move(shards)), shape_text_(shards_[0].layout.ShapeText()) {
  for (StoredArray& shard : shards_) {
    std::vector<int64_t>& shape = shard.layout.shape;
    if (shape.size() > 2) {
      throw InputError("{} has shape {}; expected one or two axes", shard.name,
                       shard.layout.ShapeText());
    }
    shape.resize(2, 1);
    if (columns > 0 && shape[0] == columns && !shard.from_text) Transpose(shard.layout);
    if (shard.layout.size() == 0) shape = {0, columns > 0 ? columns : 1};
    if (shape[1] != this->columns()) {
      throw InputError("{} has {} columns, but {} has {}", shard.name, shape[1], name(),
                       this->columns());
    }
    starts_.push_back(starts_.back() + shape[0]);
  }
}

InputArray InputArray::Transposed() const {
  StoredArray first = shards_[0];
  Transpose(first.layout);
  return InputArray({first});
}

template <class T>
void InputArray::Read(Range rows, T* out) const {
  while (rows.size() > 0) {
    const size_t index = std::ranges::upper_bound(starts_, rows.begin) - starts_.begin() - 1;
    const StoredArray& shard = shards_[index];
    const int64_t first = rows.begin - starts_[index];
    const int64_t count = std::min(rows.end, starts_[index + 1]) - rows.begin;
    if (!shard.layout.column_major) ReadRun(shard, first * columns(), count * columns(), out, 1);
    for (int64_t column = 0; shard.layout.column_major && column < columns(); ++column) {
      ReadRun(shard, column * shard.layout.shape[0] + first, count, out + column, columns());
    }
    rows.begin += count;
    out += count * columns();
  }
}

template void InputArray::Read(Range, float*) const;
template void InputArray::Read(Range, double*) const;

void InputArray::RequireVector() const {
  if (columns() == 1) return;
  throw InputError("{} has shape {}; expected one value per entry, as (N,) or (N, 1)", name(),
                   shape_text_);
}

std::vector<StoredArray> OpenArrays(const std::string& source,
                                    std::span<const std::string_view> usual,
                                    const Workspace& workspace, const TableOptions& format) {
  std::vector<StoredArray> arrays;
  for (const Path& file : FilesOf(source)) {
    const FileKind kind = KindOfFile(file, workspace);
    if (kind == FileKind::kNpy) {
      arrays.push_back(OpenNpy(OpenUnpacked(file, workspace), file));
    } else if (kind == FileKind::kZip || kind == FileKind::kSafetensors) {
      const std::unique_ptr<Archive> archive = OpenArchive(file, workspace);
      arrays.push_back(archive->Open(archive->Choose(MemberOf(source), usual)));
    } else {
      const std::unique_ptr<Table> table = OpenTable(file, {}, format, workspace);
      arrays.push_back(table->columns().size() <= 2 ? ReadNumbers<double>(*table, workspace)
                                                    : ReadNumbers<float>(*table, workspace));
    }
  }
  return arrays;
}

std::vector<int64_t> ReadSizes(const std::string& source, const Workspace& workspace) {
  const InputArray array(OpenArrays(source, {}, workspace));
  array.RequireVector();
  workspace.Spare(array.rows());
  std::vector<int64_t> sizes;
  double total = 0;
  array.ForEachRow([&](int64_t entry, std::span<const double> row) {
    total += row[0];
    if (row[0] < 0 || row[0] != std::floor(row[0]) || total > 0x1p53) {
      throw InputError("{}: entry {} is {}; expected a count", array.name(), entry, row[0]);
    }
    sizes.push_back(static_cast<int64_t>(row[0]));
  });
  return sizes;
}

}  // namespace mqgnn
