#include "trainer/infer/results/result_file.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "common/base/csv.h"
#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/npy.h"
#include "common/base/text.h"
#include "common/tables/arrow_module.h"

namespace mqgnn {
namespace {

class TextResults final : public ResultFile {
 public:
  TextResults(const Path& file, const ResultShape& shape, bool csv)
      : file_(file), shape_(shape), csv_(csv) {
    std::vector<std::string> names;
    names.reserve(shape.labels.size());
    for (const ResultShape::Label& label : shape.labels) names.push_back(label.name);
    std::ranges::transform(shape.numbers, std::back_inserter(names),
                           [](const std::string& name) { return CsvField(name); });
    file_.Write(csv ? Join(names, ",") + "\n"
                    : Format("{} {}\n", shape.rows, shape.numbers.size()));
  }

  void Append(std::span<const std::string> labels, MatrixView<const float> numbers) override {
    WriteLines(labels, numbers);
  }
  void AppendWide(std::span<const std::string> labels, MatrixView<const double> numbers) override {
    WriteLines(labels, numbers);
  }
  void Finish() override {
    file_.Sync();
    if (guarded_ == 0) return;
    LogWarning(
        "put an apostrophe before {} that a spreadsheet would run as a formula; to join the table "
        "in a "
        "program, write .parquet or pass --exact-text",
        FormatCount(guarded_, "cell"));
  }

 private:
  template <class Number>
  void WriteLines(std::span<const std::string> labels, MatrixView<const Number> numbers) {
    std::string line;
    std::array<char, 32> digits{};
    for (int64_t row = 0; row < numbers.rows; ++row) {
      const auto own = labels.subspan(row * shape_.labels.size(), shape_.labels.size());
      line = csv_ ? Fields(own) : Word(own);
      for (const Number number : std::span(numbers.row(row), numbers.columns)) {
        line += csv_ ? ',' : ' ';
        const auto end = shape_.digits == 0
                             ? std::to_chars(digits.begin(), digits.end(), number)
                             : std::to_chars(digits.begin(), digits.end(), number,
                                             std::chars_format::general, shape_.digits);
        line.append(digits.data(), end.ptr);
      }
      file_.Write(line += '\n');
    }
  }

  std::string Fields(std::span<const std::string> labels) {
    std::string text;
    for (const std::string& label : labels) {
      const std::string cell = shape_.exact_text ? label : GuardFormula(label);
      guarded_ += cell.size() > label.size() ? 1 : 0;
      text += (&label == labels.data() ? "" : ",") + CsvField(cell);
    }
    return text;
  }

  static std::string Word(std::span<const std::string> labels) {
    if (labels[0].find_first_of(" \t\r\n") != std::string::npos) {
      throw InputError(
          "the id \"{:.60}\" has a blank, which word2vec text cannot hold; write .csv or .parquet",
          labels[0]);
    }
    return labels.size() > 1 ? labels[1] + ":" + labels[0] : labels[0];
  }

  FileWriter file_;
  ResultShape shape_;
  bool csv_;
  int64_t guarded_ = 0;
};

class NpyResults final : public ResultFile {
 public:
  NpyResults(const Path& file, const ResultShape& shape)
      : file_(file, DType::Of<float>(), {shape.rows, std::ssize(shape.numbers)}, true) {}

  void Append(std::span<const std::string> /*labels*/, MatrixView<const float> numbers) override {
    file_.Append(std::span(numbers.data, numbers.rows * numbers.columns));
  }
  void Finish() override { file_.Finish(); }

 private:
  NpyWriter file_;
};

std::unique_ptr<ResultFile> CreateParquetFile(const Path& file, const ResultShape& shape) {
  void* create = FunctionOfArrowModule("MqgnnCreateParquetFile");
  return std::unique_ptr<ResultFile>(
      reinterpret_cast<decltype(&MqgnnCreateParquetFile)>(create)(file, shape));
}

}  // namespace

ResultFormat FormatOfResult(const Path& output, ResultKind kind) {
  const bool vectors = kind == ResultKind::kVectors;
  const bool arrays = kind != ResultKind::kRecommendations;
  const std::string ending = ToLower(output.extension().string());
  if (ending == ".csv") return ResultFormat::kCsv;
  if (ending == ".parquet") return ResultFormat::kParquet;
  if (arrays && ending == ".npy") return ResultFormat::kNpy;
  if (vectors && (ending == ".txt" || ending == ".vec" || ending == ".emb" || ending == ".w2v"))
    return ResultFormat::kWord2vec;
  throw InputError("{} does not end in {}", output.string(),
                   vectors  ? ".csv, .parquet, .npy, or .txt for word2vec text"
                   : arrays ? ".csv, .parquet or .npy"
                            : ".csv or .parquet");
}

std::unique_ptr<ResultFile> CreateResultFile(ResultFormat format, const Path& file,
                                             const ResultShape& shape) {
  if (format == ResultFormat::kParquet) return CreateParquetFile(file, shape);
  if (format == ResultFormat::kNpy) return std::make_unique<NpyResults>(file, shape);
  return std::make_unique<TextResults>(file, shape, format == ResultFormat::kCsv);
}

}  // namespace mqgnn
