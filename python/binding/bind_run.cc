// The run folder, scores, models of `mqgnn train`, and the options of `mqgnn encode`.

#include <nanobind/stl/function.h>

#include <nlohmann/json.hpp>

#include "common/base/checksum.h"
#include "common/base/options.h"
#include "common/comm/world.h"
#include "python/binding/bindings.h"
#include "python/binding/open_graph.h"
#include "trainer/model/metrics.h"
#include "trainer/run/model_file.h"
#include "trainer/run/spec_json.h"
#include "trainer/run/training_run.h"

namespace mqgnn {
namespace {

// A description, and tensors: each with its name, shape, type and bytes.
using Content = std::pair<
    std::string,
    std::vector<std::tuple<std::string, std::vector<int64_t>, std::string, Given<uint8_t>>>>;

void WriteContent(const Content& content, const Path& file) {
  std::vector<Tensor> tensors;
  for (const auto& [name, shape, dtype, bytes] : content.second) {
    Tensor& tensor = tensors.emplace_back(name, shape, dtype, 1);
    tensor.item_bytes = std::ssize(SpanOf(bytes)) / std::max<int64_t>(tensor.bytes(), 1);
  }
  const nb::gil_scoped_release released;
  TensorWriter writer(file, FileKind::kPython, content.first, tensors);
  for (const auto& tensor : content.second) writer.Append(SpanOf(std::get<3>(tensor)));
  writer.Finish();
}

void BindFolder(nb::module_& module) {
  nb::class_<RunFolder>(module, "RunFolder")
      .def(nb::init<std::string, bool, std::string>())
      .def("continue_from", &RunFolder::ContinueFrom)
      .def("resume_from_start", &RunFolder::ResumeFromStart)
      .def("sync_metrics", &RunFolder::SyncMetrics, WithoutGil())
      .def("write_model",
           [](const RunFolder& folder, const Content& content) {
             folder.WriteModel([&](const Path& file) { WriteContent(content, file); });
           })
      .def("newest_checkpoint", [](const RunFolder& folder) -> std::optional<std::string> {
        return folder.checkpoints().OpenNewest(
            [](const Path& file) { return TensorFile(file, FileKind::kPython); });
      });
  module.def("is_from_python",
             [](const nb::bytes& file) { return TensorFile::Is(file.c_str(), FileKind::kPython); });
  module.def("describe_file", [](const nb::bytes& file) {
    return TensorFile(file.c_str(), FileKind::kPython).description();
  });
  module.def("checksum", [](const nb::bytes& content) {
    return Checksum().Add(std::as_bytes(std::span(content.c_str(), content.size()))).hex();
  });
}

// A collective: the metric's value, and the usual loss. `wanted` are classes, or else values.
std::pair<double, double> ScoreOutputs(const std::string& name, uint8_t kind,
                                       const Given<float, 2>& outputs, const Given<float>& wanted) {
  const Metric metric = Metric::Named(name);
  const ModelSpec spec{.classes = static_cast<int64_t>(outputs.shape(1)),
                       .label_kind = static_cast<LabelKind>(kind)};
  const bool classes = spec.label_kind == LabelKind::kClass;
  const auto count = static_cast<int64_t>(outputs.shape(0));
  RequireSize(wanted.size(), count * (classes ? 1 : spec.classes), "labels");
  Seeds seeds{.labels = Array<int64_t>(classes ? count : 0),
              .targets = Array<float>::CopyOf(SpanOf(wanted))};
  for (int64_t i = 0; i < seeds.labels.size(); ++i) {
    seeds.labels[i] = static_cast<int64_t>(seeds.targets[i]);
    if (seeds.labels[i] < 0 || seeds.labels[i] >= spec.classes)
      throw InputError("a node has class {}, and the model {} outputs", seeds.labels[i],
                       spec.classes);
  }
  const nb::gil_scoped_release released;
  Scorer scorer(metric, spec, seeds);
  const Score score = scorer.Run(World(), [&] {
    for (int64_t i = 0; i < count; ++i)
      scorer.Add(i, SpanOf(outputs).subspan(i * spec.classes, spec.classes));
  });
  return {metric.ValueOf(score), score.loss};
}

// The model's score and the baseline's, with NaN for none, and the number of examples.
using SplitScores = std::tuple<double, double, int64_t>;

std::string Summarize(const TrainingRun& run, const std::pair<std::string, std::string>& names,
                      const std::pair<SplitScores, SplitScores>& splits,
                      const std::string& figures) {
  const auto scores = [](const SplitScores& given) {
    const auto [model, rule, examples] = given;
    return Outcome::Scores{IfDefined(model), IfDefined(rule), examples};
  };
  return run
      .Summarize({names.first, names.second, scores(splits.first), scores(splits.second)},
                 TrainingRun::Json::parse(figures))
      .dump();
}

// The step, that of the best model, its metric and loss, and the validations since.
using Position = std::tuple<int64_t, int64_t, std::optional<std::pair<double, double>>, int64_t>;

// Python has the metric's own values.
std::optional<Score> ScoreOf(const Metric& metric, std::optional<std::pair<double, double>> given) {
  return given ? std::optional(Score{metric.ValueOf({given->first}), given->second}) : std::nullopt;
}

// It does not keep the folder, whose lock must go when a fit ends, also by an exception.
void BindTrainingRun(nb::module_& module) {
  const auto start = [](TrainingRun* run, const Held<OpenGraph>& graph, const Settings& settings,
                        const std::tuple<int64_t, int64_t, std::string, bool>& plan,
                        RunFolder* folder, const Position& position) {
    const auto& [steps, per_epoch, name, validates] = plan;
    const auto& [step, best_step, best, since_best] = position;
    const Metric metric = Metric::Named(name);
    new (run) TrainingRun(
        {graph->job, settings.train.run, steps, per_epoch, metric, validates, folder, nullptr},
        {.step = step, .best_step = best_step, .stopping = {ScoreOf(metric, best), since_best}});
  };
  nb::class_<TrainingRun>(module, "Run")
      .def("__init__", start, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::keep_alive<1, 2>())
      .def_prop_ro("goes_on", &TrainingRun::goes_on)
      .def_prop_ro("checkpoint_due", &TrainingRun::checkpoint_due)
      .def_prop_ro("since_best",
                   [](const TrainingRun& run) { return run.state().stopping.since_best; })
      .def("begin", &TrainingRun::Begin)
      .def("end", &TrainingRun::End)
      .def("wants_checkpoint", [](TrainingRun& run) { return run.Ask().checkpoint; })
      .def("advance",
           [](TrainingRun& run, bool checkpoint, bool stop, bool drained) {
             const TrainingRun::Due due = run.Advance(1, {checkpoint, stop}, drained);
             return std::pair(due.pause, due.review);
           })
      .def("log_loss", &TrainingRun::LogLoss)
      .def(
          "review",
          [](TrainingRun& run, std::optional<std::pair<double, double>> score) {
            return run.Review(ScoreOf(run.metric(), score));
          },
          nb::arg().none())
      .def("write_checkpoint",
           [](TrainingRun& run, const Content& content) {
             run.WriteCheckpoint([&](const Path* file) {
               if (file != nullptr) WriteContent(content, *file);
             });
           })
      .def("diverged", [](const TrainingRun& run,
                          const std::string& what) { run.Diverged(what, run.state().step); })
      .def("stop", &TrainingRun::Stop, WithoutGil())
      .def("summarize", Summarize);
}

// Its description as JSON, and its tensors.
std::pair<std::string, std::map<std::string, Numpy>> ReadModel(const std::string& run) {
  const auto model = std::make_shared<const TrainedModel>(LoadModel(ModelFileOf(run)));
  nlohmann::json description = model->spec;
  description.update(nlohmann::json(model->calibration));
  std::map<std::string, Numpy> tensors;
  for (const Parameter& tensor : model->spec.Parameters()) {
    tensors[tensor.name] = ViewOf(model, model->weights.data() + tensor.values.begin,
                                  DType::Of<float>(), tensor.shape);
  }
  return {description.dump(), tensors};
}

// Each option is a name, a placeholder, a default and its help. Without a default it is required,
// and without a placeholder a flag. Nothing if only the help was wanted.
std::optional<std::map<std::string, std::string>> ParseCommand(
    const std::tuple<std::string, std::string, std::string>& about,
    const std::vector<
        std::tuple<std::string, std::string, std::optional<std::string>, std::string>>& declared,
    const Arguments& arguments) {
  auto options = std::make_from_tuple<Options>(about);
  std::map<std::string, std::string> values;
  for (const auto& [name, placeholder, preset, help] : declared) {
    std::string& value = values[Options::KeyOf({.name = name})] = preset.value_or("");
    if (!placeholder.empty()) {
      options.Text(name, placeholder, value, help).required = !preset;
      continue;
    }
    options.Add({.name = name,
                 .help = help,
                 .set =
                     [&value](const std::string& text) {
                       if (text != "true" && text != "false")
                         throw InputError("expected true or false");
                       value = text == "true" ? text : "";
                     },
                 .get = [] { return Options::Value(); }});
  }
  if (!options.Parse(arguments, LaunchedRank() != 0)) return std::nullopt;
  values["json"] = options.json() ? "true" : "";
  return values;
}

}  // namespace

void BindRun(nb::module_& module) {
  BindFolder(module);
  module.def("score", ScoreOutputs);
  BindTrainingRun(module);
  module.def("read_model", ReadModel);
  module.def("parse_command", ParseCommand);
}

}  // namespace mqgnn
