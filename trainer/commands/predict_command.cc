#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/staged_output.h"
#include "trainer/commands/command.h"
#include "trainer/commands/held_out.h"
#include "trainer/embed/predict_vectors.h"
#include "trainer/infer/answers.h"
#include "trainer/infer/layerwise.h"
#include "trainer/infer/transfer.h"
#include "trainer/job/job.h"
#include "trainer/model/runner/runtime.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {
namespace {

class PredictCommand final : public Command {
 public:
  const JobOptions* Parse(const Arguments& arguments, bool silent) override {
    options_.Text("RUN", "DIR", run_, "The run folder of a trained model").required = true;
    job_.DeclareGraph(options_);
    options_.Group("Predictions");
    options_
        .Text("-o,--output", "FILE", output_,
              "The .csv, .parquet or .npy file to write; or .txt (word2vec) for --embeddings")
        .required = true;
    options_.Flag("--overwrite", overwrite_, "Replace a file that is already there");
    options_.Flag("--probabilities", table_.probabilities,
                  "Add a column p_CLASS for each class, as two classes always have");
    options_.Flag("--exact-text", table_.exact_text,
                  "Put no ' before ids and labels that a spreadsheet would run as formulas");
    options_.Text("--nodes", "FILE", nodes_,
                  "A row for each of these: one id per line, or a table with an id column");
    options_.Text("--pairs", "FILE", pairs_,
                  "For a model of links or edges: two ids per line, or a table with source and "
                  "target columns");
    list_.Declare(options_);
    DeclareVectors();
    job_.DeclareResources(options_);
    job_.DeclareGpuUse(options_);
    if (!options_.Parse(arguments, silent)) return nullptr;
    CheckOptions();
    if (!silent && !job_.other_rank) {
      CheckOutput();
      ModelFileOf(run_);
    }
    return &job_;
  }

  std::string Run(Communicator& comm) override {
    list_.scratch = table_settings_.ScratchFolder(output_);
    request_.nodes = list_;
    const VectorSource source{Path(run_) / kModelFile, table_settings_, fanout_, output_};
    // Only rank 0's host need have the run.
    if (OnAnyRank(comm,
                  comm.rank() == 0 && TensorFile::Is(ModelFileOf(run_), FileKind::kEmbedding))) {
      if (!wants_vectors())
        throw InputError("{} is a run of `embed`; pass --embeddings or --top-k", run_);
      Job job = OpenJob(comm, job_);
      RefuseTimes(job.graph.info(), "a model of `embed`");
      if (embeddings_ && job_.device == JobOptions::Processor::kCuda)
        LogWarning("the vectors of `embed` are computed on the CPU, also with --device cuda");
      return WriteVectors(
          job, [&](const Path* file) { return PredictVectors(job, source, request_, file); });
    }
    TrainedModel trained = LoadTrained(comm, run_, "predict");
    InferenceOptions::RequireFanouts(fanout_, trained.spec.layers, "--eval-fanout");
    if (!list_.time_column.empty() && (!trained.spec.timed || list_.file.empty()))
      throw InputError("--time-column describes --nodes or --pairs, for a dataset with times");
    options_.RefuseUnless(false, "--table-memory is for a run of `embed`");
    if (!wants_vectors()) CheckQuestion(trained);
    const Job job = OpenJob(comm, job_);
    trained = TransferTo(job.graph, std::move(trained));
    if (!wants_vectors()) return WritePredictions(job, trained);
    if (trained.spec.labels_edges && request_.top_k > 0)
      throw InputError("--top-k needs a model of links, and this one labels edges");
    return WriteVectors(job, [&](const Path* file) {
      VectorResults results = PredictVectors(job, trained, source, request_, file);
      if (request_.top_k > 0 && HoldsOutLearnedLinks(trained, job.graph.info())) results.DropTest();
      return results;
    });
  }

 private:
  bool wants_vectors() const { return embeddings_ || request_.top_k > 0; }

  void DeclareVectors() {
    options_.Group("Vectors and recommendations");
    options_.Flag("--embeddings", embeddings_, "Write each node's vector");
    options_.Integer("--top-k", request_.top_k, 0, 100'000,
                     "Recommend this many targets to each source, leaving out its known edges");
    options_.Text("--source-type", "NAME", request_.ends.source_type,
                  "The type of node to recommend to");
    options_.Text("--target-type", "NAME", request_.ends.target_type,
                  "The type of node to recommend, or the only one whose vectors to write");
    options_.Text("--relation", "NAME", request_.ends.relation,
                  "The one whose targets to find, for a model of links with relations");
    options_.Flag("--exact", request_.exact,
                  "Score all targets, also where an index would be faster");
    options_.AutoInteger("--sample", request_.sample, 1, kLargestInteger,
                         "Only this many sources or vectors, as embed's --eval-users draws them");
    options_.Integers("--eval-fanout", fanout_, -1,
                      "Sample so many neighbours in each hop, in place of all");
    table_settings_.DeclareHost(options_);
  }

  void CheckOptions() {
    list_.file = pairs_.empty() ? nodes_ : pairs_;
    if ((nodes_.empty() && !list_.id_column.empty()) ||
        (pairs_.empty() && !(list_.source_column + list_.target_column).empty()) ||
        (list_.file.empty() && !list_.encoding.empty())) {
      throw InputError(
          "--id-column, --source-column, --target-column and --encoding describe --nodes or "
          "--pairs");
    }
    if (!request_.ends.relation.empty() && request_.top_k == 0)
      throw InputError("--relation goes with --top-k; a list of --pairs has a column for it");
    if (request_.exact && request_.top_k == 0) throw InputError("--exact goes with --top-k");
    if (!wants_vectors()) {
      if (!(request_.ends.source_type + request_.ends.target_type).empty() || request_.sample)
        throw InputError(
            "--source-type, --target-type and --sample are for --top-k and --embeddings");
      table_.format = FormatOfResult(output_, ResultKind::kPredictions);
      return;
    }
    if (embeddings_ && (request_.top_k > 0 || !request_.ends.source_type.empty()))
      throw InputError(
          "--embeddings takes neither --top-k nor --source-type; --target-type picks a type");
    if (table_.probabilities || !pairs_.empty())
      throw InputError("--probabilities and --pairs do not go with --top-k or --embeddings");
    if (request_.sample && !nodes_.empty()) throw InputError("pass --sample or --nodes, not both");
    request_.format =
        FormatOfResult(output_, embeddings_ ? ResultKind::kVectors : ResultKind::kRecommendations);
    request_.exact_text = table_.exact_text;
  }

  std::string WritePredictions(const Job& job, const TrainedModel& trained) {
    Communicator& comm = job.comm;
    ConfigureCompute(job.resources.threads);
    LimitIdleMemory(job.memory.Of(kIdleShare));
    const Questions questions = AskAbout(job, trained, list_);
    if (comm.rank() == 0) StagedOutput::Probe(output_);
    LogInfo("predicting on a graph of {} with {}", FormatCount(job.graph.info().nodes(), "node"),
            FormatCount(comm.size(), "rank"));
    Answers answers(job, trained, questions, fanout_, table_settings_.ScratchFolder(output_));

    table_.rows = SumOverRanks(comm, std::vector{std::ssize(questions.positions)})[0];
    table_.integer_ids = questions.integer_ids;
    std::optional<StagedOutput> staged;
    std::optional<PredictionTable> table;
    if (comm.rank() == 0) table.emplace(trained, table_, staged.emplace(output_).path());
    answers.Write(table ? &*table : nullptr);
    if (table && staged) {
      table->Finish();
      CheckOutput();
      staged->Commit();
    }
    LogInfo("wrote {} to {}", FormatCount(table_.rows, "prediction"), output_);
    return Report(job, table_.rows, answers.spilled_bytes(), "");
  }

  std::string WriteVectors(const Job& job, const std::function<VectorResults(const Path*)>& write) {
    ConfigureCompute(job.resources.threads);
    LimitIdleMemory(job.memory.Of(kIdleShare));
    std::optional<StagedOutput> staged;
    const Path file = job.comm.rank() == 0 ? staged.emplace(output_).path() : "";
    const auto [nodes, test, index_recall, spilled] = write(staged ? &file : nullptr);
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
    if (index_recall) scores += Format(R"("index_recall":{},)", *index_recall);
    return Report(job, nodes, spilled, scores);
  }

  std::string Report(const Job& job, int64_t nodes, int64_t spilled,
                     const std::string& scores) const {
    Communicator& comm = job.comm;
    if (job.resources.gpu) job.resources.gpu->comm->Finish();
    const int64_t peak = std::ranges::max(GatherValues(comm, PeakResidentMemory())) >> 20;
    spilled = SumOverRanks(comm, std::vector{spilled})[0];
    if (!options_.json()) return "";
    return Format(R"({{"nodes":{},{}"ranks":{},"spilled_bytes":{},"peak_rss_mib":{}}})", nodes,
                  scores, comm.size(), spilled, peak);
  }

  void CheckQuestion(const TrainedModel& trained) const {
    const ModelSpec& spec = trained.spec;
    if (table_.probabilities && trained.label_names.empty())
      throw InputError("--probabilities adds a column for each class, and this model has none");
    if (pairs_.empty() ? spec.scores_links() : !spec.takes_pairs()) {
      throw InputError(
          "{}", pairs_.empty() ? "the model scores links; list them with --pairs FILE"
                               : "--pairs needs a model that was trained with --task link or edge");
    }
    if (spec.head != Head::kNone && !nodes_.empty()) {
      throw InputError("--nodes needs a model of nodes, and this one is of {}",
                       spec.pools()        ? "graphs"
                       : spec.labels_edges ? "edges"
                                           : "links");
    }
  }

  void CheckOutput() const {
    RequireReplaceable(output_, overwrite_);
    std::error_code no_list;
    if (std::filesystem::equivalent(output_, nodes_ + pairs_, no_list))
      throw InputError("{} is an input, or no result of mqgnn; choose another name", output_);
  }

  JobOptions job_;
  std::string run_;
  std::string output_;
  std::string nodes_;
  std::string pairs_;
  NodeListFile list_;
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
