#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"
#include "common/kernels/views.h"

namespace mqgnn {

// A table of results: some columns of labels, such as ids, and then some of numbers.
struct ResultShape {
  struct Label {
    std::string name;
    bool integer = false;  // Whether every one is a plain 64-bit integer.
  };

  std::vector<Label> labels;
  std::vector<std::string> numbers;
  int64_t rows = 0;         // Only the formats for vectors need it.
  bool exact_text = false;  // Whether CSV leaves formulas unguarded.
  int digits = 0;           // Of a number in text; 0 for as many as tell float32 values apart.
};

class ResultFile {
 public:
  virtual ~ResultFile() = default;

  // `labels` has each row's in turn.
  virtual void Append(std::span<const std::string> labels, MatrixView<const float> numbers) = 0;

  // The same for numbers of which text may show more than float32 holds.
  virtual void AppendWide(std::span<const std::string> labels, MatrixView<const double> numbers) {
    const std::vector<float> narrow(numbers.data, numbers.row(numbers.rows));
    Append(labels, {narrow.data(), numbers.rows, numbers.columns});
  }

  // Leaves it whole, and on the disk.
  virtual void Finish() = 0;
};

enum class ResultFormat : uint8_t { kCsv, kParquet, kNpy, kWord2vec };

enum class ResultKind : uint8_t { kRecommendations, kPredictions, kVectors };

// By the name's ending. Throws InputError for one that is unknown, or not for that kind.
ResultFormat FormatOfResult(const Path& output, ResultKind kind);

// A .npy file has only the numbers. Word2vec text has a row's labels, last first, as one word.
std::unique_ptr<ResultFile> CreateResultFile(ResultFormat format, const Path& file,
                                             const ResultShape& shape);

// Defined by the module of arrow_module.h.
extern "C" ResultFile* MqgnnCreateParquetFile(const Path& file, const ResultShape& shape);

// Throws InputError if the file is there, unless it may be overwritten and is empty or bears the
// marks of a result in the format of its name.
void RequireReplaceable(const Path& file, bool overwrite);
inline constexpr const char* kParquetSchemaName = "mqgnn-result";

}  // namespace mqgnn
