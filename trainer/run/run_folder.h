#pragma once

#include <optional>
#include <string>

#include "common/base/files.h"
#include "trainer/run/model_file.h"

namespace mqgnn {

inline constexpr std::string_view kModelFile = "model.safetensors";

// The folder that a training run writes, locked against other jobs. Only rank 0 has one.
class RunFolder {
 public:
  // Throws unless `folder` is new or empty, or `overwrite` is set and it holds a run.
  static void Check(const Path& folder, bool overwrite);

  // Changes no file until the first step is logged, so a job that is refused costs nothing. An
  // earlier run's model is then set aside until there is a new one. Other files are never touched.
  RunFolder(Path folder, bool overwrite, std::string config);

  // Each appends a line to metrics.jsonl, which others can read at once.
  void LogStep(int64_t step, int64_t epoch, float loss);
  void LogEvaluation(int64_t step, int64_t epoch, double score, double loss);

  void WriteModel(const TrainedModel& model) const;
  void WriteSummary(const std::string& json);

 private:
  FileWriter& Metrics();

  Path folder_;
  std::string config_;
  Descriptor lock_;
  std::optional<FileWriter> metrics_;
};

}  // namespace mqgnn
