#include "trainer/infer/prediction_table.h"

#include "common/base/error.h"
#include "common/base/format.h"
#include "trainer/infer/prediction.h"

namespace mqgnn {

// An array has no names, so it holds all probabilities in place of a label and its score.
PredictionTable::PredictionTable(const TrainedModel& model, const Options& options,
                                 const Path& file)
    : model_(model),
      probabilities_(options.probabilities || options.format == ResultFormat::kNpy),
      has_labels_(!model.label_names.empty()),
      has_value_(!has_labels_ || options.format != ResultFormat::kNpy) {
  const bool links = model.spec.scores_links();
  ResultShape shape{.labels = {{links ? "source" : "id", options.integer_ids}},
                    .rows = options.rows,
                    .exact_text = options.exact_text,
                    .digits = links         ? 9
                              : has_labels_ ? 6
                                            : 8};
  if (links) shape.labels.push_back({"target", options.integer_ids});
  if (has_labels_) shape.labels.push_back({"prediction"});
  if (has_value_) shape.numbers.emplace_back(links || has_labels_ ? "score" : "prediction");
  for (size_t i = 0; probabilities_ && i < model.label_names.size(); ++i)
    shape.numbers.push_back("p_" + model.label_names[i]);
  file_ = CreateResultFile(options.format, file, shape);
}

void PredictionTable::Append(std::span<const std::string> ids, MatrixView<const float> outputs) {
  if (outputs.rows == 0) return;
  const int64_t ends = std::ssize(ids) / outputs.rows;
  std::vector<std::string> labels;
  std::vector<double> numbers;
  for (int64_t row = 0; row < outputs.rows; ++row) {
    const std::span<const float> own(outputs.row(row), outputs.columns);
    if (!AllFinite(own)) {
      throw Error("the model's output for {} \"{}\" is not finite; check the scale of the features",
                  model_.spec.pools() ? "graph" : "node", ids[row * ends]);
    }
    const Prediction said(model_, own, probabilities_);
    std::ranges::copy(ids.subspan(row * ends, ends), std::back_inserter(labels));
    if (has_labels_) labels.push_back(Join(said.labels, ";"));
    if (has_value_) numbers.push_back(said.value);
    std::ranges::copy(said.probabilities, std::back_inserter(numbers));
  }
  file_->AppendWide(labels, {numbers.data(), outputs.rows, std::ssize(numbers) / outputs.rows});
}

void PredictionTable::Finish() { file_->Finish(); }

}  // namespace mqgnn
