#include "trainer/run/run_folder.h"

#include "common/base/error.h"
#include "common/base/staged_output.h"

namespace mqgnn {
namespace {

constexpr std::string_view kMetricsFile = "metrics.jsonl";
constexpr std::string_view kSummaryFile = "summary.json";

Descriptor Claim(const Path& folder, bool overwrite) {
  RunFolder::Check(folder, overwrite);
  MakeFolders(folder);
  Descriptor lock = TryLock(folder);
  if (!lock) throw InputError("another job is writing {}; choose another folder", folder.string());
  return lock;
}

}  // namespace

void RunFolder::Check(const Path& folder, bool overwrite) {
  CheckOutputFolder(folder, overwrite, kMetricsFile, "a run");
}

RunFolder::RunFolder(Path folder, bool overwrite, const std::string& config)
    : folder_(std::move(folder)),
      lock_(Claim(folder_, overwrite)),
      metrics_(folder_ / kMetricsFile) {
  std::filesystem::remove(folder_ / kSummaryFile);
  std::filesystem::remove(folder_ / kModelFile);
  WriteFileAtomically(folder_ / "config.toml", config);
}

void RunFolder::LogStep(int64_t step, int64_t epoch, float loss) {
  metrics_.Write(Format("{{\"step\": {}, \"epoch\": {}, \"loss\": {}}}\n", step, epoch, loss));
  metrics_.Flush();
}

void RunFolder::LogEvaluation(int64_t step, int64_t epoch, double score, double loss) {
  metrics_.Write(Format("{{\"step\": {}, \"epoch\": {}, \"valid\": {}, \"valid_loss\": {}}}\n",
                        step, epoch, score, loss));
  metrics_.Flush();
}

void RunFolder::WriteSummary(const std::string& json) {
  metrics_.Sync();
  WriteFileAtomically(folder_ / kSummaryFile, json + "\n");
}

}  // namespace mqgnn
