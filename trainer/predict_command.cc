#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/staged_output.h"
#include "common/base/text.h"
#include "trainer/command.h"
#include "trainer/engine/job.h"
#include "trainer/inference/node_selection.h"
#include "trainer/inference/prediction_table.h"
#include "trainer/ops/runtime.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {
namespace {

std::vector<NodeId> OwnNodes(const Job& job) {
  std::vector<NodeId> nodes;
  for (const auto& [part, range] : job.OwnSlices(&PartInfo::nodes)) {
    const int64_t first = job.graph.ranges().range(part).begin;
    for (int64_t i = range.begin; i < range.end; ++i) nodes.push_back(NodeId{first + i});
  }
  return nodes;
}

void Predict(const Job& job, const TrainedModel& trained, std::span<const NodeId> nodes,
             PredictionTable& table) {
  const auto add = [&](Range positions, MatrixView<const float> logits) {
    const std::span<const NodeId> run = nodes.subspan(positions.begin, positions.size());
    const Rows ordinals = job.graph.Read(run, kOrdinalColumn);
    const std::vector<std::string> ids = job.graph.UserIds(run);
    for (int64_t i = 0; i < logits.rows; ++i) {
      table.Add(ordinals.As<Ordinal>()[i], ids[i], std::span(logits.row(i), logits.columns));
    }
  };
  // The rest is for the table, and for idle blocks in the pool.
  Infer(job.graph, Model(trained.spec), trained.weights, nodes,
        {.memory = job.resources.memory / 4 * 3}, add);
}

void WarnOfIdleGpu() {
  try {
    ListGpus();
  } catch (const Error& error) {
    throw InputError("--device cuda: no usable GPU: {}", error.what());
  }
  LogWarning("predict computes on the CPU, also with --device cuda");
}

class PredictCommand final : public Command {
 public:
  const JobOptions* Parse(const Arguments& arguments, bool silent) override {
    options_.Text("RUN", "DIR", run_, "The run folder of a trained model").required = true;
    job_.DeclareGraph(options_);
    options_.Text("-o,--output", "FILE", output_, "The .csv file to write").required = true;
    options_.Flag("--overwrite", overwrite_, "Replace a file that is already there");
    options_.Flag("--probabilities", table_.probabilities, "Add a column p_CLASS for each class");
    options_.Flag("--exact-text", table_.exact_text,
                  "Put no ' before ids and labels that a spreadsheet would run as formulas");
    options_.Text("--nodes", "FILE", nodes_,
                  "Only these nodes: one id per line, or a CSV table with an id column");
    job_.DeclareResources(options_);
    if (!options_.Parse(arguments, silent)) return nullptr;
    if (ToLower(Path(output_).extension().string()) != ".csv") {
      throw InputError("{} does not end in .csv, the only format that is written", output_);
    }
    if (!silent && !job_.other_rank) {
      CheckOutput();
      ModelFileOf(run_);
    }
    return &job_;
  }

  std::string Run(Communicator& comm) override {
    if (std::exchange(job_.device, "cpu") == "cuda") WarnOfIdleGpu();
    // Only rank 0's host need have the run.
    const std::string model = BroadcastString(
        comm, comm.rank() == 0 ? std::string(MappedFile(ModelFileOf(run_)).text()) : "");
    const TrainedModel trained = DecodeModel(model, Path(run_) / kModelFile);
    const Job job = OpenJob(comm, job_);
    trained.CheckFits(job.graph.info());
    ConfigureCompute(job.resources.threads);
    std::vector<NodeId> nodes = OwnNodes(job);
    if (!nodes_.empty()) nodes = SelectNodes(comm, job.graph, nodes, nodes_);

    if (comm.rank() == 0) StagedOutput::Probe(output_);
    LogInfo("predicting on a graph of {} with {}", FormatCount(job.graph.info().nodes(), "node"),
            FormatCount(comm.size(), "rank"));
    PredictionTable table(trained.label_names, table_);
    Predict(job, trained, nodes, table);

    std::optional<StagedOutput> staged;
    std::optional<FileWriter> file;
    if (comm.rank() == 0) file.emplace(staged.emplace(output_).path());
    const int64_t rows = table.Write(comm, job.graph.info().nodes(), file ? &*file : nullptr);
    if (file && staged) {
      file->Sync();
      CheckOutput();
      staged->Commit();
    }
    LogInfo("wrote {} to {}", FormatCount(rows, "prediction"), output_);
    const int64_t peak = std::ranges::max(GatherValues(comm, PeakResidentMemory())) >> 20;
    if (!options_.json()) return "";
    return Format(R"({{"nodes":{},"ranks":{},"peak_rss_mib":{}}})", rows, comm.size(), peak);
  }

 private:
  void CheckOutput() const {
    if (!std::filesystem::exists(output_)) return;
    if (!std::filesystem::is_regular_file(output_)) {
      throw InputError("{} exists and is not a plain file; choose another name", output_);
    }
    if (!overwrite_) {
      throw InputError("{} already exists; choose another name or pass --overwrite", output_);
    }
  }

  JobOptions job_;
  std::string run_;
  std::string output_;
  std::string nodes_;
  bool overwrite_ = false;
  PredictionTable::Options table_;
  Options options_{"predict",
                   "Write each node's predicted class, computed from all its neighbours.",
                   "  mqgnn predict run dataset -o predictions.csv --probabilities"};
};

}  // namespace

std::unique_ptr<Command> MakePredictCommand() { return std::make_unique<PredictCommand>(); }

}  // namespace mqgnn
