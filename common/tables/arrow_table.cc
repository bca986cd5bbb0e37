#include "common/tables/arrow_table.h"

#include <arrow/array.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/utf8.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>

#include <cmath>
#include <limits>
#include <map>
#include <mutex>

#include "common/base/error.h"
#include "common/base/ids.h"
#include "common/base/progress.h"
#include "common/tables/input_files.h"

namespace mqgnn {
namespace {

using Batch = std::shared_ptr<arrow::RecordBatch>;

constexpr int64_t kValuesPerBlock = 1 << 16;

void Check(const arrow::Status& status, const std::string& file) {
  if (status.ok()) return;
  if (status.IsOutOfMemory()) {
    throw InputError(
        "{} has a page or batch too large for the memory; raise --memory, or write it in smaller "
        "batches",
        file);
  }
  throw InputError("cannot read {}: {:.300}", file, status.message());
}

template <class T>
T Take(arrow::Result<T> result, const std::string& file) {
  Check(result.status(), file);
  return std::move(result).ValueUnsafe();
}

// Passes the value, which is not null, if the array holds numbers.
template <class Visit>
bool VisitNumber(const arrow::Array& array, int64_t at, Visit visit) {
  const auto pass = [&]<class T>(T) {
    visit(array.data()->GetValues<T>(1)[at]);
    return true;
  };
  switch (array.type_id()) {
    case arrow::Type::BOOL:
      visit(static_cast<const arrow::BooleanArray&>(array).Value(at) ? 1 : 0);
      return true;
    case arrow::Type::HALF_FLOAT:
      visit(static_cast<float>(array.data()->GetValues<_Float16>(1)[at]));
      return true;
    case arrow::Type::INT8:
      return pass(int8_t{});
    case arrow::Type::INT16:
      return pass(int16_t{});
    case arrow::Type::INT32:
      return pass(int32_t{});
    case arrow::Type::INT64:
      return pass(int64_t{});
    case arrow::Type::UINT8:
      return pass(uint8_t{});
    case arrow::Type::UINT16:
      return pass(uint16_t{});
    case arrow::Type::UINT32:
      return pass(uint32_t{});
    case arrow::Type::UINT64:
      return pass(uint64_t{});
    case arrow::Type::FLOAT:
      return pass(float{});
    case arrow::Type::DOUBLE:
      return pass(double{});
    default:
      return false;
  }
}

struct Elements {
  const arrow::Array* values = nullptr;  // Null unless the array holds lists.
  Range range;
};

Elements ListAt(const arrow::Array& array, int64_t at) {
  const auto of = [at](const auto& list) {
    const int64_t first = list.value_offset(at);
    return Elements{list.values().get(), {first, first + list.value_length(at)}};
  };
  const arrow::Type::type type = array.type_id();
  if (type == arrow::Type::LIST) return of(static_cast<const arrow::ListArray&>(array));
  if (type == arrow::Type::LARGE_LIST) return of(static_cast<const arrow::LargeListArray&>(array));
  if (type == arrow::Type::FIXED_SIZE_LIST)
    return of(static_cast<const arrow::FixedSizeListArray&>(array));
  return {};
}

// Spark's vectors list all values, or some with their indices.
bool IsSparkVector(const arrow::DataType& type) {
  return type.id() == arrow::Type::STRUCT && type.num_fields() == 4 &&
         type.field(1)->name() == "size" && type.field(2)->name() == "indices" &&
         type.field(3)->name() == "values";
}

void AppendText(const arrow::Array& array, int64_t at, std::string& out) {
  if (array.IsNull(at)) return;
  const arrow::Type::type type = array.type_id();
  const auto append = [&]<class T>(T number) {
    if constexpr (std::is_integral_v<T>) {
      out += std::to_string(number);
    } else if (std::abs(number) >= std::ldexp(T{1}, std::numeric_limits<T>::digits)) {
      out +=
          Format("{:.{}e}", number, std::numeric_limits<T>::max_digits10 - 1);  // Perhaps rounded.
    } else {  // pandas makes floats of ids in a column with gaps.
      out += number == std::floor(number) ? std::to_string(static_cast<int64_t>(number))
                                          : Format("{}", number);
    }
  };
  if (type == arrow::Type::BOOL) {
    out += static_cast<const arrow::BooleanArray&>(array).Value(at) ? "true" : "false";
  } else if (VisitNumber(array, at, append)) {
    return;
  } else if (arrow::is_binary_like(type)) {
    out += static_cast<const arrow::BinaryArray&>(array).GetView(at);
  } else if (arrow::is_large_binary_like(type)) {
    out += static_cast<const arrow::LargeBinaryArray&>(array).GetView(at);
  } else if (type == arrow::Type::DICTIONARY) {
    const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
    AppendText(*coded.dictionary(), coded.GetValueIndex(at), out);
  } else if (const auto [values, range] = ListAt(array, at); values != nullptr) {
    out += '[';
    for (int64_t i = range.begin; i < range.end; ++i) {
      if (i > range.begin) out += ',';
      if (values->IsNull(i) && arrow::is_numeric(values->type_id())) out += "nan";
      AppendText(*values, i, out);
    }
    out += ']';
  } else if (IsSparkVector(*array.type())) {
    const auto& vector = static_cast<const arrow::StructArray&>(array);
    if (vector.field(1)->IsNull(at)) return AppendText(*vector.field(3), at, out);
    for (const int field : {1, 2, 3})
      AppendText(*vector.field(field), at, out += field == 1 ? '(' : ',');
    out += ')';
  } else {
    out += Take(array.GetScalar(at), "a value")->ToString();
  }
}

class BatchBlock final : public TableBlock {
 public:
  BatchBlock(const Batch& batch, std::string file, int64_t first_row)
      : columns_(batch->columns()),
        rows_(batch->num_rows()),
        file_(std::move(file)),
        first_row_(first_row) {}

  int64_t rows() const override { return rows_; }

  std::string_view Cell(int64_t row, size_t column, std::string& scratch) const override {
    scratch.clear();
    AppendText(*columns_[column], row, scratch);
    // pandas writes NaN for a gap.
    if (arrow::is_floating(columns_[column]->type_id()) && scratch.ends_with("nan"))
      scratch.clear();
    if (arrow::util::ValidateUTF8(scratch)) return scratch;
    throw InputError("{}: field {} holds bytes that are no text", Where(row), column + 1);
  }

  bool Numbers(int64_t row, size_t column, std::vector<float>& out) const override {
    Elements list = ListAt(*columns_[column], row);
    if (list.values == nullptr) list = {columns_[column].get(), {row, row + 1}};
    const arrow::Type::type type = list.values->type_id();
    if (columns_[column]->IsNull(row) || (!arrow::is_numeric(type) && type != arrow::Type::BOOL))
      return false;
    for (int64_t i = list.range.begin; i < list.range.end; ++i) {
      out.push_back(NAN);
      if (list.values->IsValid(i))
        VisitNumber(*list.values, i, [&](auto number) { out.back() = static_cast<float>(number); });
    }
    return true;
  }

  const std::string& file() const override { return file_; }
  int64_t line(int64_t row) const override { return first_row_ + row + 1; }

 private:
  std::vector<std::shared_ptr<arrow::Array>> columns_;
  int64_t rows_;
  std::string file_;
  int64_t first_row_;
};

struct BatchSource {
  std::shared_ptr<arrow::Schema> schema;
  std::function<Batch()> next;  // Null at the end.
  int64_t rows = 0;             // 0 if unknown.
};

using ArrowFile = std::shared_ptr<arrow::io::RandomAccessFile>;

BatchSource OpenParquet(const ArrowFile& file, const std::string& name, arrow::MemoryPool* pool,
                        int64_t most_expansion) {
  parquet::ReaderProperties properties(pool);
  properties.enable_buffered_stream();  // Or a whole row group would be read at once.
  properties.set_page_checksum_verification(true);
  parquet::arrow::FileReaderBuilder builder;
  Check(builder.Open(file, properties), name);
  const std::shared_ptr<parquet::FileMetaData> metadata = builder.raw_reader()->metadata();
  double values = 1;
  double bytes = 0;
  for (int group = 0; group < metadata->num_row_groups(); ++group) {
    const std::unique_ptr<parquet::RowGroupMetaData> rows = metadata->RowGroup(group);
    bytes += static_cast<double>(rows->total_byte_size());
    for (int i = 0; i < rows->num_columns(); ++i)
      values += static_cast<double>(rows->ColumnChunk(i)->num_values());
  }
  // Runs of one value take no bytes at all, so each value counts as a bit.
  CheckExpansion(name, Take(file->GetSize(), name),
                 static_cast<int64_t>(std::clamp(std::max(bytes, values / 8), 0.0, 0x1p62)),
                 most_expansion);
  parquet::ArrowReaderProperties reading(false);
  reading.set_pre_buffer(false);
  const double rows =
      kValuesPerBlock * static_cast<double>(metadata->num_rows()) / std::max(values, 1.0);
  reading.set_batch_size(static_cast<int64_t>(std::clamp(rows, 1.0, 1.0 * kValuesPerBlock)));
  std::unique_ptr<parquet::arrow::FileReader> built;
  Check(builder.memory_pool(pool)->properties(reading)->Build(&built), name);
  const std::shared_ptr<parquet::arrow::FileReader> reader = std::move(built);
  const std::shared_ptr<arrow::RecordBatchReader> batches =
      Take(reader->GetRecordBatchReader(), name);
  return {batches->schema(), [reader, batches, name] { return Take(batches->Next(), name); },
          metadata->num_rows()};
}

BatchSource OpenIpc(const ArrowFile& file, const std::string& name, arrow::MemoryPool* pool) {
  arrow::ipc::IpcReadOptions options;
  options.memory_pool = pool;
  options.use_threads = false;
  char first = 0;
  Take(file->ReadAt(0, 1, &first), name);
  Check(file->Seek(0), name);
  if (first != 'A') {
    const auto stream = Take(arrow::ipc::RecordBatchStreamReader::Open(file, options), name);
    return {stream->schema(), [stream, name] { return Take(stream->Next(), name); }};
  }
  const auto reader = Take(arrow::ipc::RecordBatchFileReader::Open(file, options), name);
  return {reader->schema(), [reader, name, next = 0]() mutable {
            return next < reader->num_record_batches() ? Take(reader->ReadRecordBatch(next++), name)
                                                       : nullptr;
          }};
}

// Never destroyed: one of Arrow's own threads may free a buffer after its table is gone.
arrow::MemoryPool& PoolOf(int64_t limit) {
  static std::mutex mutex;
  static auto& pools = *new std::map<int64_t, arrow::CappedMemoryPool>;
  const std::scoped_lock lock(mutex);
  return pools.try_emplace(limit, arrow::system_memory_pool(), limit).first->second;
}

class ArrowTable final : public Table {
 public:
  ArrowTable(const std::string& source, std::vector<Path> files, const Workspace& workspace)
      : files_(std::move(files)), workspace_(workspace), pool_(PoolOf(workspace.Spare(0))) {
    arrow::util::InitializeUTF8();
    name_ = source;
    const BatchSource first = Open(files_[0]);
    names_ = first.schema->field_names();
    if (std::ssize(names_) > kMostColumns) {
      throw InputError("{} is over the limit of {}", name_, FormatCount(kMostColumns, "column"));
    }
    for (const std::shared_ptr<arrow::Field>& field : first.schema->fields()) {
      TableColumn& column = columns_.emplace_back(TableColumn::FromHeading(field->name()));
      const arrow::Type::type type = field->type()->id();
      if (arrow::is_list(type) || IsSparkVector(*field->type())) {
        column.kind = TableColumn::Kind::kList;
      } else if (!arrow::is_numeric(type) && !arrow::is_decimal(type) && !arrow::is_string(type) &&
                 type != arrow::Type::BOOL && type != arrow::Type::DICTIONARY &&
                 type != arrow::Type::STRING_VIEW) {
        column.kind = TableColumn::Kind::kText;
      }
      if (column.name.starts_with("__index_level_")) column.name.clear();  // From pandas.
    }
    form_ = KindOfFile(files_[0], workspace) == FileKind::kParquet ? "Parquet" : "Arrow";
    if (files_.size() > 1) form_ += Format(", {} files", files_.size());
  }

  void Scan(const std::function<InOrder(const TableBlock&)>& work) override {
    for (const Path& file : files_) {
      const BatchSource source = Open(file);
      if (source.schema->field_names() != names_) {
        throw InputError("the columns of {} differ from those of {}, which are {}", file.string(),
                         files_[0].string(), Headings());
      }
      Progress activity("reading " + file.filename().string(), source.rows);
      Batch batch;
      int64_t taken = 0;  // Of the batch's rows.
      int64_t done = 0;
      RunTasks([&]() -> BlockTask {
        while (batch == nullptr || taken == batch->num_rows()) {
          batch.reset();
          batch = source.next();
          if (batch == nullptr) return nullptr;
          Check(batch->ValidateFull(), file);
          taken = 0;
        }
        const auto block =
            std::make_shared<BatchBlock>(batch->Slice(taken, RowsPerBlock(*batch)), file, done);
        taken += block->rows();
        activity.Reach(done += block->rows());
        return [&work, block] { return work(*block); };
      });
    }
  }

 private:
  static int64_t RowsPerBlock(const arrow::RecordBatch& batch) {
    int64_t values = 4;
    for (const std::shared_ptr<arrow::Array>& column : batch.columns())
      values += 1 + ListAt(*column, 0).range.size();
    return CeilDiv(2 * kValuesPerBlock, values);
  }

  BatchSource Open(const Path& file) {
    const std::shared_ptr<const FileReader> stored = OpenUnpacked(file, workspace_);
    const ArrowFile opened =
        Take(arrow::io::ReadableFile::Open(dup(stored->descriptor().get()), &pool_), file);
    try {
      if (KindOfFile(file, workspace_) == FileKind::kArrow) return OpenIpc(opened, file, &pool_);
      return OpenParquet(opened, file, &pool_, workspace_.stream.most_expansion);
    } catch (const parquet::ParquetException& error) {
      throw InputError("cannot read {}: {:.300}", file.string(), error.what());
    }
  }

  std::vector<Path> files_;
  const Workspace& workspace_;
  arrow::MemoryPool& pool_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Table> OpenArrowTable(const std::string& source, const std::vector<Path>& files,
                                      const Workspace& workspace) {
  return std::make_unique<ArrowTable>(source, files, workspace);
}

}  // namespace mqgnn
