#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/staged_output.h"
#include "common/base/text.h"
#include "common/graph/node_types.h"
#include "trainer/command.h"
#include "trainer/engine/job.h"
#include "trainer/engine/transfer.h"
#include "trainer/inference/layerwise.h"
#include "trainer/inference/node_selection.h"
#include "trainer/inference/prediction_table.h"
#include "trainer/ops/runtime.h"
#include "trainer/predict_vectors.h"
#include "trainer/run/run_folder.h"
#include "trainer/strategies/embedding/embedding_file.h"
#include "trainer/tasks/labelled.h"
#include "trainer/tasks/links.h"

namespace mqgnn {
namespace {

// This rank's share of what is to be predicted.
struct Questions {
  Seeds seeds;
  int64_t all_positions = 0;
  std::vector<int64_t> positions;  // This and the next are empty for nodes, which have their own.
  std::vector<std::string> ids;    // Two for each link.
};

std::vector<NodeId> OwnNodes(const Job& job, const std::string& type) {
  return job.OwnNodes(type.empty() ? 0 : NodeTypeNamed(job.graph.info(), type));
}

Questions AboutNodes(const Job& job, const TrainedModel& model, const std::string& file) {
  std::vector<NodeId> nodes = OwnNodes(job, model.target_types[0]);
  if (!file.empty()) nodes = SelectNodes(job.comm, job.graph, nodes, file);
  return {{.count = std::ssize(nodes), .nodes = Array<NodeId>::CopyOf(nodes)},
          job.graph.info().nodes()};
}

Questions AboutLinks(const Job& job, const TrainedModel& model, const std::string& file) {
  const Pairs all =
      FindPairs(job.comm, job.graph,
                {OwnNodes(job, model.target_types[0]), OwnNodes(job, model.target_types[1])}, file);
  const Range own = EvenShare(std::ssize(all.nodes) / 2, job.comm.size(), job.comm.rank());
  Questions questions{SeedsOfLinks(std::span(all.nodes).subspan(2 * own.begin, 2 * own.size())),
                      std::ssize(all.nodes) / 2};
  for (int64_t at = own.begin; at < own.end; ++at) questions.positions.push_back(at);
  questions.ids.assign(all.ids.begin() + 2 * own.begin, all.ids.begin() + 2 * own.end);
  return questions;
}

Questions AboutGraphs(const Job& job, const TrainedModel& model) {
  if (job.graph.info().FindColumn(kGraphColumn) == nullptr) {
    throw InputError("the model labels whole graphs; partition with --graph-column or --graph-ids");
  }
  auto [members, ids] = OwnGraphs(job);
  members.mean_pool = model.spec.head == Head::kMeanPool;
  return {members.All(), members.total, members.indices, std::move(ids)};
}

void Predict(const Job& job, const TrainedModel& trained, const Questions& questions,
             PredictionTable& table) {
  const auto add = [&](Range examples, MatrixView<const float> outputs) {
    const auto row = [&](int64_t i) { return std::span(outputs.row(i), outputs.columns); };
    if (trained.spec.head != Head::kNone) {
      const int64_t ids = trained.spec.scores_links() ? 2 : 1;
      for (int64_t at = examples.begin; at < examples.end; ++at) {
        table.Add(questions.positions[at], std::span(questions.ids).subspan(ids * at, ids),
                  row(at - examples.begin));
      }
      return;
    }
    const auto nodes = questions.seeds.nodes.span().subspan(examples.begin, examples.size());
    const Rows ordinals = job.graph.Read(nodes, kOrdinalColumn);
    const std::vector<std::string> ids = job.graph.UserIds(nodes);
    for (int64_t i = 0; i < outputs.rows; ++i)
      table.Add(ordinals.As<int64_t>()[i], {&ids[i], 1}, row(i));
  };
  // The rest is for the table, and for idle blocks in the pool.
  InferOutputs(job.graph, Model(trained.spec, trained.calibration), trained.weights,
               questions.seeds, {.memory = job.resources.memory / 4 * 3}, add);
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
    options_
        .Text("-o,--output", "FILE", output_,
              "The .csv file to write; or .parquet for --top-k and --embeddings, and .npy or .txt "
              "(word2vec) for the latter")
        .required = true;
    options_.Flag("--overwrite", overwrite_, "Replace a file that is already there");
    options_.Flag("--probabilities", table_.probabilities, "Add a column p_CLASS for each class");
    options_.Flag("--exact-text", table_.exact_text,
                  "Put no ' before ids and labels that a spreadsheet would run as formulas");
    options_.Text("--nodes", "FILE", nodes_,
                  "Only these nodes: one id per line, or a CSV table with an id column");
    options_.Text(
        "--pairs", "FILE", pairs_,
        "For a model of links: two ids per line, or a table with source and target columns");
    DeclareVectors();
    job_.DeclareResources(options_);
    if (!options_.Parse(arguments, silent)) return nullptr;
    CheckOptions();
    if (!silent && !job_.other_rank) {
      CheckOutput();
      ModelFileOf(run_);
    }
    return &job_;
  }

  std::string Run(Communicator& comm) override {
    if (std::exchange(job_.device, "cpu") == "cuda") WarnOfIdleGpu();
    // Only rank 0's host need have the run.
    if (GatherValues(comm, int{comm.rank() == 0 && EmbeddingFile::Is(ModelFileOf(run_))})[0] != 0) {
      if (!wants_vectors())
        throw InputError("{} is a run of `embed`; pass --embeddings or --top-k", run_);
      Job job = OpenJob(comm, job_);
      const EmbeddingSource source{Path(run_) / kModelFile, table_settings_, fanout_, output_};
      return WriteVectors(
          job, [&](const Path* file) { return PredictVectors(job, source, request_, file); });
    }
    const std::string model = BroadcastString(
        comm, comm.rank() == 0 ? std::string(MappedFile(ModelFileOf(run_)).text()) : "");
    TrainedModel trained = DecodeModel(model, Path(run_) / kModelFile);
    if (!fanout_.empty()) throw InputError("--eval-fanout is for a run of `embed`");
    if (!wants_vectors()) CheckQuestion(trained.spec);
    const Job job = OpenJob(comm, job_);
    trained = TransferTo(job.graph, std::move(trained));
    if (wants_vectors())
      return WriteVectors(
          job, [&](const Path* file) { return PredictVectors(job, trained, request_, file); });
    ConfigureCompute(job.resources.threads);
    const Questions questions = trained.spec.scores_links() ? AboutLinks(job, trained, pairs_)
                                : trained.spec.pools()      ? AboutGraphs(job, trained)
                                                            : AboutNodes(job, trained, nodes_);

    if (comm.rank() == 0) StagedOutput::Probe(output_);
    LogInfo("predicting on a graph of {} with {}", FormatCount(job.graph.info().nodes(), "node"),
            FormatCount(comm.size(), "rank"));
    PredictionTable table(trained, table_);
    Predict(job, trained, questions, table);

    std::optional<StagedOutput> staged;
    std::optional<FileWriter> file;
    if (comm.rank() == 0) file.emplace(staged.emplace(output_).path());
    const int64_t rows = table.Write(comm, questions.all_positions, file ? &*file : nullptr);
    if (file && staged) {
      file->Sync();
      CheckOutput();
      staged->Commit();
    }
    LogInfo("wrote {} to {}", FormatCount(rows, "prediction"), output_);
    return Report(comm, rows, "");
  }

 private:
  bool wants_vectors() const { return embeddings_ || request_.top_k > 0; }

  void DeclareVectors() {
    options_.Flag("--embeddings", embeddings_, "Write each node's vector");
    options_.Integer("--top-k", request_.top_k, 0, 100'000,
                     "Recommend this many targets to each source, leaving out its known edges");
    options_.Text("--source-type", "NAME", request_.source_type,
                  "The type of node to recommend to");
    options_.Text("--target-type", "NAME", request_.target_type,
                  "The type of node to recommend, or the only one whose vectors to write");
    options_.AutoInteger("--sample", request_.sample, 1, kLargestInteger,
                         "Only this many sources or vectors, as embed's --eval-users draws them");
    options_.Integers("--eval-fanout", fanout_, -1, "Sample the neighbours of embed's tower");
    table_settings_.DeclareHost(options_);
  }

  void CheckOptions() {
    if (!wants_vectors()) {
      if (!(request_.source_type + request_.target_type).empty() || request_.sample)
        throw InputError(
            "--source-type, --target-type and --sample are for --top-k and --embeddings");
      if (ToLower(Path(output_).extension().string()) == ".csv") return;
      throw InputError("{} does not end in .csv, the only format without --top-k or --embeddings",
                       output_);
    }
    if (embeddings_ && (request_.top_k > 0 || !request_.source_type.empty()))
      throw InputError(
          "--embeddings takes neither --top-k nor --source-type; --target-type picks a type");
    if (table_.probabilities || !pairs_.empty())
      throw InputError("--probabilities and --pairs do not go with --top-k or --embeddings");
    if (request_.sample && !nodes_.empty()) throw InputError("pass --sample or --nodes, not both");
    request_.format = FormatOfResult(output_, embeddings_);
    request_.nodes = nodes_;
    request_.exact_text = table_.exact_text;
  }

  std::string WriteVectors(const Job& job, const std::function<VectorResults(const Path*)>& write) {
    ConfigureCompute(job.resources.threads);
    LimitIdleMemory(job.resources.memory / 8);
    std::optional<StagedOutput> staged;
    const Path file = job.comm.rank() == 0 ? staged.emplace(output_).path() : "";
    const auto [nodes, test] = write(staged ? &file : nullptr);
    if (staged) {
      CheckOutput();
      staged->Commit();
    }
    LogInfo("wrote {} of {} to {}", embeddings_ ? "the vectors" : "the recommendations",
            FormatCount(nodes, "node"), output_);
    std::string scores;
    if (test.sources > 0) {
      LogInfo("on the test links of {0}: recall@{1} {2:.4f}, ndcg@{1} {3:.4f}",
              FormatCount(test.sources, "source"), request_.top_k, test.recall, test.ndcg);
      scores = Format(R"("recall":{},"ndcg":{},)", test.recall, test.ndcg);
    }
    return Report(job.comm, nodes, scores);
  }

  std::string Report(Communicator& comm, int64_t nodes, const std::string& scores) const {
    const int64_t peak = std::ranges::max(GatherValues(comm, PeakResidentMemory())) >> 20;
    if (!options_.json()) return "";
    return Format(R"({{"nodes":{},{}"ranks":{},"peak_rss_mib":{}}})", nodes, scores, comm.size(),
                  peak);
  }

  void CheckQuestion(const ModelSpec& spec) const {
    if (spec.scores_links() == pairs_.empty()) {
      throw InputError("{}", pairs_.empty()
                                 ? "the model scores links; list them with --pairs FILE"
                                 : "--pairs needs a model that was trained with --task link");
    }
    if (spec.head != Head::kNone && !nodes_.empty()) {
      throw InputError("--nodes needs a model of nodes, and this one is of {}",
                       spec.pools() ? "graphs" : "links");
    }
  }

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
  std::string pairs_;
  bool overwrite_ = false;
  PredictionTable::Options table_;
  bool embeddings_ = false;
  VectorRequest request_;
  std::vector<int> fanout_;
  TableSettings table_settings_;
  Options options_{
      "predict", "Write predictions for nodes, graphs or pairs; or vectors, or recommendations.",
      "  mqgnn predict run dataset -o predictions.csv --probabilities\n"
      "  mqgnn predict link-run dataset -o scores.csv --pairs pairs.csv\n"
      "  mqgnn predict embed-run dataset -o vectors.parquet --embeddings\n"
      "  mqgnn predict embed-run shop -o best.csv --top-k 20 --source-type u --target-type i"};
};

}  // namespace

std::unique_ptr<Command> MakePredictCommand() { return std::make_unique<PredictCommand>(); }

}  // namespace mqgnn
