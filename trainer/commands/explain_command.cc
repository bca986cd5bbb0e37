#include <nlohmann/json.hpp>

#include "common/base/program.h"
#include "common/base/staged_output.h"
#include "common/graph/node_types.h"
#include "common/tables/times.h"
#include "trainer/commands/command.h"
#include "trainer/explain/explanation.h"
#include "trainer/infer/in_time.h"
#include "trainer/infer/questions.h"
#include "trainer/infer/transfer.h"
#include "trainer/model/runner/runtime.h"
#include "trainer/run/report/page.h"
#include "trainer/run/run_folder.h"

namespace mqgnn {
namespace {

using Json = nlohmann::ordered_json;

// Control characters of the user's text would act on the terminal.
std::string Shown(const Json& value) {
  if (!value.is_string())
    return value.is_number_float() ? Format("{:.6g}", value.get<double>()) : JsonText(value);
  const std::string text = value;
  return std::ranges::any_of(text, [](unsigned char c) { return c < 32; }) ? JsonText(value) : text;
}

std::string NodeIn(const Json& item, const char* key, const char* type_key) {
  return (item.contains(type_key) ? Shown(item[type_key]) + " " : "") + Shown(item[key]);
}

std::string AsText(const Json& all) {
  const auto ends = [](const Json& item) {
    return Format("{} -> {}", NodeIn(item, "source", "source_type"),
                  NodeIn(item, "target", "target_type"));
  };
  const auto optional = [](const Json& item, const char* key, std::string_view before) {
    return item.contains(key) ? Format("{}{}", before, Shown(item[key])) : "";
  };
  std::string text =
      Format("{}{}: {}{}\nEffects are on {}.{}",
             all.contains("graph") ? "graph " + Shown(all["graph"])
             : all.contains("id")  ? NodeIn(all, "id", "type")
                                   : ends(all),
             optional(all, "time", ", as of "), Shown(all["prediction"]),
             optional(all, "score", ", with probability "), Shown(all["effects_on"]),
             all["sampled"] == true ? " They are of a sample of the neighbourhood." : "");
  for (const auto& [key, title] :
       {std::pair("edges", "Edges"), {"features", "Columns"}, {"nodes", "Nodes"}}) {
    if (!all[key].empty()) text += Format("\n\n{}", title);
    for (const Json& item : all[key]) {
      text += Format("\n  {:+9.4f}  {}{}{}{}{}", item["effect"].get<double>(),
                     item.contains("id") ? NodeIn(item, "id", "type") : ends(item),
                     optional(item, "relation", ", "), optional(item, "time", ", "),
                     optional(item, "name", ": "), optional(item, "value", " = "));
    }
  }
  return text;
}

class ExplainCommand final : public Command {
 public:
  const JobOptions* Parse(const Arguments& arguments, bool silent) override {
    options_.Text("RUN", "DIR", run_, "The run folder of a trained model").required = true;
    job_.DeclareGraph(options_);
    options_.Group("The prediction");
    options_.Text("--id", "ID", id_, "The id of the node, or of the graph");
    options_.Text("--time", "TIME", time_,
                  "As of when that node is asked about (default: as in predict)");
    options_.Text("--pairs", "FILE", list_.file,
                  "For a model of links or edges: a list with one pair, as for predict");
    options_.Integer("--top", most_, 1, kMostReasons, "How many edges, columns and nodes to list");
    options_.Text("-o,--output", "FILE", output_, "Also draw the neighbourhood, on an .html page");
    options_.Flag("--overwrite", overwrite_, "Replace a page that is already there");
    options_.Group("Machine and network");
    job_.DeclareAccess(options_);
    if (!options_.Parse(arguments, silent)) return nullptr;
    if (id_.empty() == list_.file.empty()) throw InputError("pass either --id or --pairs");
    if (!time_.empty() && id_.empty())
      throw InputError("--time goes with --id; a list has a column for it");
    ModelFileOf(run_);
    if (!output_.empty()) CheckPageOutput(output_, overwrite_);
    job_.device = JobOptions::Processor::kCpu;
    return &job_;
  }

  std::string Run(Communicator& comm) override {
    if (comm.size() > 1) throw InputError("explain runs in one process; start it without mpirun");
    TrainedModel trained = LoadTrained(comm, run_, "explain");
    RequireExplainable(trained.spec);
    const Job job = OpenJob(comm, job_);
    ConfigureCompute(job.resources.threads);
    trained = TransferTo(job.graph, std::move(trained));
    const Model model = Model(trained.spec, trained.calibration).On(job.graph.info());
    const Seeds example = Ask(job, trained);
    const InferenceOptions options{.key = RandomKey::For(Purpose::kEvaluation, 0),
                                   .memory = job.memory.Of(kPredictionShare)};
    std::vector<float> outputs;
    const LogitSink keep = [&](Range, MatrixView<const float> rows) {
      outputs.assign(rows.data, rows.row(1));
    };
    if (trained.spec.timed) {
      InferenceInTime(job.graph, model, options)
          .Run(example, HostStream(), trained.weights, 1, keep);
    } else {
      InferOutputs(job.graph, model, trained.weights, example, options, keep);
    }
    const Json all =
        Explain({job.graph, trained, model, example, outputs, most_, options.memory,
                 [&](std::span<const NodeId> nodes) { return job.graph.UserIds(nodes); }});
    if (!output_.empty()) {
      CheckPageOutput(output_, overwrite_);
      WriteFileAtomically(output_, PageOf(PageKind::kExplanation,
                                          {{"version", VersionText()}, {"explanation", all}}));
    }
    return options_.json() ? JsonText(all) : AsText(all);
  }

 private:
  Seeds Ask(const Job& job, const TrainedModel& trained) {
    const ModelSpec& spec = trained.spec;
    const GraphInfo& info = job.graph.info();
    if (spec.takes_pairs() == list_.file.empty())
      throw InputError("{}", spec.takes_pairs() ? "the model scores pairs; list one in --pairs FILE"
                                                : "the model scores no pairs; pass --id");
    if (!time_.empty() && !spec.timed) throw InputError("--time is for a dataset with times");
    if (spec.takes_pairs()) {
      list_.scratch = std::filesystem::temp_directory_path();
      Seeds pairs = AskAbout(job, trained, list_).seeds;
      if (pairs.count == 1) return pairs;
      throw InputError("{} lists {}; explain takes one", list_.file,
                       FormatCount(pairs.count, "pair"));
    }
    if (spec.pools()) {
      const auto [members, ids] = GraphsToPredict(job, spec);
      const auto found = std::ranges::find(ids, id_);
      if (found == ids.end()) throw InputError("graph \"{:.100}\" is not in the dataset", id_);
      return members.Take({.items = {found - ids.begin()}});
    }
    const int type =
        trained.target_types[0].empty() ? 0 : NodeTypeNamed(info, trained.target_types[0]);
    const std::array node = {FindNode(job, type, id_)};
    if (!spec.timed) return SeedsOfNodes(node, {});
    if (time_.empty()) return SeedsOfNodes(node, UsualTimes(job, trained, node));
    return SeedsOfNodes(node, std::array{ParseTime(time_, Clock::Of(info).per_second)});
  }

  JobOptions job_;
  std::string run_;
  std::string id_;
  std::string time_;
  NodeListFile list_;
  int64_t most_ = kUsualReasons;
  std::string output_;
  bool overwrite_ = false;
  Options options_{"explain",
                   "Show the edges, neighbours and columns that mattered for one prediction.",
                   "  mqgnn explain run dataset --id ann\n"
                   "  mqgnn explain run dataset --id ann --time 2024-03-01 -o ann.html"};
};

}  // namespace

std::unique_ptr<Command> MakeExplainCommand() { return std::make_unique<ExplainCommand>(); }

}  // namespace mqgnn
