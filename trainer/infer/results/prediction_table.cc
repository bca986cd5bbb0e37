#include "trainer/infer/results/prediction_table.h"

#include "common/base/error.h"
#include "common/base/format.h"
#include "common/base/parallel.h"
#include "trainer/infer/results/prediction.h"

namespace mqgnn {

// An array has no names, so it holds all probabilities in place of a label and its score.
PredictionTable::PredictionTable(const TrainedModel& model, const Options& options,
                                 const Path& file)
    : model_(model),
      probabilities_(options.probabilities || options.format == ResultFormat::kNpy ||
                     (model.spec.label_kind == LabelKind::kClass && model.spec.classes == 2)),
      has_texts_(options.format != ResultFormat::kNpy),
      has_labels_(!model.label_names.empty()),
      has_value_(!has_labels_ || has_texts_) {
  const bool links = model.spec.scores_links();
  ResultShape shape{.labels = {{model.spec.takes_pairs() ? "source" : "id", options.integer_ids}},
                    .rows = options.rows,
                    .exact_text = options.exact_text,
                    .digits = links         ? 9
                              : has_labels_ ? 6
                                            : 8};
  if (model.spec.takes_pairs()) shape.labels.push_back({"target", options.integer_ids});
  if (!model.spec.link_relations.empty()) shape.labels.push_back({"relation"});
  if (has_labels_) shape.labels.push_back({"prediction"});
  if (has_value_) shape.numbers.emplace_back(links || has_labels_ ? "score" : "prediction");
  for (size_t i = 0; probabilities_ && i < model.label_names.size(); ++i)
    shape.numbers.push_back("p_" + model.label_names[i]);
  file_ = CreateResultFile(options.format, file, shape);
}

void PredictionTable::Append(std::span<const std::string> ids, RowsView outputs, int64_t rows) {
  if (rows == 0) return;
  const int64_t ends = std::ssize(ids) / rows;
  const int64_t texts = ends + (has_labels_ ? 1 : 0);
  const int64_t width =
      (has_value_ ? 1 : 0) + (probabilities_ ? std::ssize(model_.label_names) : 0);
  std::vector<std::string> labels(has_texts_ ? rows * texts : 0);
  Array<double> numbers(rows * width);
  ParallelFor(rows, 256, [&](Range some) {
    for (int64_t row = some.begin; row < some.end; ++row) {
      const std::span<const float> own(outputs.row(row), outputs.width);
      if (!AllFinite(own)) {
        throw Error(
            "the model's output for {} \"{}\" is not finite; check the scale of the features",
            model_.spec.pools() ? "graph" : "node", ids[row * ends]);
      }
      const Prediction said(model_, own, probabilities_);
      if (has_texts_) std::ranges::copy(ids.subspan(row * ends, ends), &labels[row * texts]);
      if (has_texts_ && has_labels_) labels[row * texts + ends] = Join(said.labels, ";");
      double* next = &numbers[row * width];
      if (has_value_) *next++ = said.value;
      std::ranges::copy(said.probabilities, next);
    }
  });
  file_->AppendWide(labels, {numbers.data(), rows, width});
}

void PredictionTable::Finish() { file_->Finish(); }

}  // namespace mqgnn
