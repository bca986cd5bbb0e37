// The run folder, scores, models of `mqgnn train`, and the options of `mqgnn encode`.

#include <nanobind/stl/function.h>

#include <nlohmann/json.hpp>

#include "common/base/checksum.h"
#include "common/base/options.h"
#include "python/binding/bindings.h"
#include "trainer/run/metrics.h"
#include "trainer/run/outcome.h"
#include "trainer/run/progress.h"
#include "trainer/run/run_folder.h"
#include "trainer/run/spec_json.h"

namespace mqgnn {
namespace {

CheckpointFolder::FileUse Writing(const nb::bytes& content) {
  return [text = std::string_view(content.c_str(), content.size())](const Path& path) {
    const nb::gil_scoped_release released;
    FileWriter file(path);
    file.Write(text);
    file.Sync();
  };
}

// `problem` says what is wrong with a file, or nothing.
std::optional<std::string> NewestCheckpoint(
    const RunFolder& folder, const std::function<std::string(const std::string&)>& problem) {
  return folder.checkpoints().OpenNewest([&](const Path& file) {
    if (const std::string found = problem(file); !found.empty()) throw InputError("{}", found);
  });
}

void BindFolder(nb::module_& module) {
  nb::class_<RunFolder>(module, "RunFolder")
      .def(nb::init<std::string, bool, std::string>())
      .def_prop_ro("finished", &RunFolder::finished)
      .def("continue_from", &RunFolder::ContinueFrom)
      .def("log_step", &RunFolder::LogStep)
      .def("log_evaluation", &RunFolder::LogEvaluation)
      .def("sync_metrics", &RunFolder::SyncMetrics, WithoutGil())
      .def("write_model", [](const RunFolder& folder,
                             const nb::bytes& content) { folder.WriteModel(Writing(content)); })
      .def("write_checkpoint",
           [](const RunFolder& folder, int64_t step, const nb::bytes& content) {
             folder.checkpoints().Save(step, Writing(content));
           })
      .def("newest_checkpoint", NewestCheckpoint)
      .def("write_summary", &RunFolder::WriteSummary);
  nb::class_<Progress>(module, "Progress")
      .def(nb::init<int64_t, int64_t, int64_t>())
      .def("on_step", &Progress::OnStep)
      .def("on_evaluation", &Progress::OnEvaluation)
      .def("finish", &Progress::Finish);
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

// The first keys of summary.json, and the start of the log's last line.
std::pair<std::string, std::string> JudgeRun(const std::string& metric, const std::string& baseline,
                                             const SplitScores& valid, const SplitScores& test,
                                             int64_t futile_validations) {
  const auto scores = [](const SplitScores& given) {
    const auto [model, rule, examples] = given;
    return Outcome::Scores{IfDefined(model), IfDefined(rule), examples};
  };
  const Outcome outcome{metric, baseline, scores(valid), scores(test), futile_validations};
  return {outcome.ToJson().dump(), outcome.Describe()};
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
    const Arguments& arguments, bool silent) {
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
  if (!options.Parse(arguments, silent)) return std::nullopt;
  values["json"] = options.json() ? "true" : "";
  return values;
}

}  // namespace

void BindRun(nb::module_& module) {
  BindFolder(module);
  module.def("score", ScoreOutputs);
  module.def("judge", JudgeRun);
  module.def("read_model", ReadModel);
  module.def("parse_command", ParseCommand);
}

}  // namespace mqgnn
