// The files of `mqgnn predict`, for a model in Python.

#include "common/base/format.h"
#include "common/base/staged_output.h"
#include "common/tables/arrow_module.h"
#include "python/binding/bindings.h"
#include "trainer/infer/results/prediction_table.h"
#include "trainer/run/scripted_model.h"

namespace mqgnn {
namespace {

// It appears whole when it is finished, or not at all.
class StagedTable {
 public:
  // Whether to overwrite, to add probabilities, and to leave formulas unguarded.
  using Wishes = std::tuple<bool, bool, bool>;

  // The number of rows, whether the ids are integers, and for vectors whether they have a type.
  using Shape = std::tuple<int64_t, bool, std::optional<bool>>;

  StagedTable(const std::string& model, const nb::bytes& output, const Shape& shape,
              const Wishes& wishes)
      : model_(DescribedModel(model)), output_(output.c_str()), overwrite_(std::get<0>(wishes)) {
    const auto [rows, integer_ids, typed] = shape;
    const ResultFormat format =
        FormatOfResult(output_, typed ? ResultKind::kVectors : ResultKind::kPredictions);
    RequireReplaceable(output_, overwrite_);
    const Path file = staged_.emplace(output_).path();
    const ModelSpec& spec = model_.spec;
    if (!typed) {
      table_.emplace(model_,
                     PredictionTable::Options{format, std::get<1>(wishes), std::get<2>(wishes),
                                              integer_ids, rows},
                     file);
      sizes_ = {(spec.takes_pairs() ? 2 : 1) + (spec.link_relations.empty() ? 0 : 1), spec.classes};
      return;
    }
    ResultShape columns{
        .labels = {{"id", integer_ids}}, .rows = rows, .exact_text = std::get<2>(wishes)};
    if (*typed) columns.labels.push_back({"type"});
    for (int64_t at = 0; at < spec.hidden; ++at) columns.numbers.push_back(Format("d{}", at));
    vectors_ = CreateResultFile(format, file, columns);
    sizes_ = {std::ssize(columns.labels), spec.hidden};
  }

  void Append(const std::vector<std::string>& texts, const Given<float, 2>& outputs) {
    const auto rows = static_cast<int64_t>(outputs.shape(0));
    RequireSize(texts.size(), rows * sizes_[0], "ids");
    RequireSize(outputs.shape(1), sizes_[1], "outputs of an example");
    if (vectors_) return vectors_->Append(texts, {outputs.data(), rows, sizes_[1]});
    table_.value().Append(texts, {.data = outputs.data(), .width = sizes_[1]}, rows);
  }

  void Finish() {
    vectors_ ? vectors_->Finish() : table_.value().Finish();
    RequireReplaceable(output_, overwrite_);
    staged_.value().Commit();
  }

  void Close() {
    table_.reset();
    vectors_.reset();
    staged_.reset();
  }

 private:
  TrainedModel model_;
  Path output_;
  bool overwrite_;
  std::optional<StagedOutput> staged_;
  std::optional<PredictionTable> table_;  // It has one of these two.
  std::unique_ptr<ResultFile> vectors_;
  std::array<int64_t, 2> sizes_{};  // A row's texts, and its numbers.
};

}  // namespace

void BindResults(nb::module_& module) {
  nb::class_<StagedTable>(module, "Table")
      .def(nb::init<std::string, nb::bytes, StagedTable::Shape, StagedTable::Wishes>())
      .def("append", &StagedTable::Append, WithoutGil())
      .def("finish", &StagedTable::Finish, WithoutGil())
      .def("close", &StagedTable::Close);
  module.def("find_modules_in", [](const nb::bytes& folder) { ModuleFolder() = folder.c_str(); });
}

}  // namespace mqgnn
