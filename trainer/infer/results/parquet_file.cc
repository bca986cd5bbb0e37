#include <arrow/io/file.h>
#include <arrow/util/io_util.h>
#include <parquet/api/writer.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/tables/arrow_module.h"
#include "common/tables/arrow_table.h"
#include "trainer/infer/results/result_file.h"

namespace mqgnn {
namespace {

std::shared_ptr<parquet::schema::GroupNode> SchemaOf(const ResultShape& shape) {
  using parquet::schema::PrimitiveNode;
  constexpr auto kRequired = parquet::Repetition::REQUIRED;
  parquet::schema::NodeVector columns;
  for (const auto& [name, integer] : shape.labels) {
    columns.push_back(integer ? PrimitiveNode::Make(name, kRequired, parquet::Type::INT64)
                              : PrimitiveNode::Make(name, kRequired, parquet::LogicalType::String(),
                                                    parquet::Type::BYTE_ARRAY));
  }
  for (const std::string& name : shape.numbers)
    columns.push_back(PrimitiveNode::Make(name, kRequired, parquet::Type::FLOAT));
  return std::static_pointer_cast<parquet::schema::GroupNode>(
      parquet::schema::GroupNode::Make(kParquetSchemaName, kRequired, columns));
}

// Each Append makes a row group.
class ParquetResults final : public ResultFile {
 public:
  ParquetResults(const Path& file, const ResultShape& shape) try
      : name_(ShownPath(file)), shape_(shape) {
    PARQUET_ASSIGN_OR_THROW(stream_, arrow::io::FileOutputStream::Open(file));
    writer_ = parquet::ParquetFileWriter::Open(
        stream_, SchemaOf(shape),
        parquet::WriterProperties::Builder().disable_dictionary()->build());
  } catch (const parquet::ParquetException& failure) {
    Fail(ShownPath(file), failure);
  }

  void Append(std::span<const std::string> labels, MatrixView<const float> numbers) override try {
    if (numbers.rows == 0) return;
    parquet::RowGroupWriter& group = *writer_->AppendRowGroup();
    const int64_t width = std::ssize(shape_.labels);
    for (int64_t column = 0; column < width; ++column) {
      const auto label = [&](int64_t row) -> const std::string& {
        return labels[row * width + column];
      };
      if (shape_.labels[column].integer) {
        Write<parquet::Int64Writer>(group, numbers.rows,
                                    [&](int64_t row) { return ParseInteger(label(row)).value(); });
      } else {
        Write<parquet::ByteArrayWriter>(
            group, numbers.rows, [&](int64_t row) { return parquet::ByteArray(label(row)); });
      }
    }
    for (int64_t column = 0; column < numbers.columns; ++column)
      Write<parquet::FloatWriter>(group, numbers.rows,
                                  [&](int64_t row) { return numbers.row(row)[column]; });
  } catch (const parquet::ParquetException& failure) {
    Fail(name_, failure);
  }

  void Finish() override try {
    writer_->Close();
    if (fsync(stream_->file_descriptor()) != 0)
      throw Error("cannot write {}: {}", name_, LastSystemError());
    PARQUET_THROW_NOT_OK(stream_->Close());
  } catch (const parquet::ParquetException& failure) {
    Fail(name_, failure);
  }

 private:
  [[noreturn]] static void Fail(const std::string& name, const parquet::ParquetException& failure) {
    const auto* known = dynamic_cast<const parquet::ParquetStatusException*>(&failure);
    const int number = known != nullptr ? arrow::internal::ErrnoFromStatus(known->status()) : 0;
    throw Error("cannot write {}: {}", name,
                number != 0 ? std::generic_category().message(number) : failure.what());
  }

  template <class Writer, class ValueOf>
  static void Write(parquet::RowGroupWriter& group, int64_t rows, ValueOf value_of) {
    std::vector<typename Writer::T> values(rows);
    for (int64_t row = 0; row < rows; ++row) values[row] = value_of(row);
    static_cast<Writer*>(group.NextColumn())->WriteBatch(rows, nullptr, nullptr, values.data());
  }

  std::string name_;
  ResultShape shape_;
  std::shared_ptr<arrow::io::FileOutputStream> stream_;
  std::unique_ptr<parquet::ParquetFileWriter> writer_;
};

}  // namespace

Table* MqgnnOpenArrowTable(const std::string& source, const std::vector<Path>& files,
                           const Workspace& workspace) {
  return OpenArrowTable(source, files, workspace).release();
}

ResultFile* MqgnnCreateParquetFile(const Path& file, const ResultShape& shape) {
  return new ParquetResults(file, shape);
}

}  // namespace mqgnn
