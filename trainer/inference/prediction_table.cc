#include "trainer/inference/prediction_table.h"

#include <cmath>
#include <cstring>

#include "common/base/csv.h"
#include "common/base/error.h"
#include "trainer/tasks/metrics.h"

namespace mqgnn {
namespace {

constexpr int64_t kCellsPerWindow = 1 << 20;

// Precedes each row's text in a message.
struct RowHeader {
  int64_t position;
  size_t length;
};

double Sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

std::string Cell(double probability) { return Format(",{:.6g}", probability); }

}  // namespace

PredictionTable::PredictionTable(const TrainedModel& model, const Options& options)
    : model_(model), header_("id,prediction,score"), options_(options) {
  if (model.spec.label_kind == LabelKind::kNumber) header_ = "id,prediction";
  if (model.spec.scores_links()) header_ = "source,target,score";
  if (!options.probabilities) return;
  if (model.label_names.empty())
    throw InputError("--probabilities adds a column for each class, and this model has none");
  for (const std::string& name : model.label_names) header_ += "," + CsvField("p_" + name);
}

std::string PredictionTable::Field(const std::string& text) const {
  return CsvField(options_.exact_text ? text : GuardFormula(text));
}

std::string PredictionTable::Cells(std::span<const float> outputs) const {
  if (model_.spec.scores_links()) return Format(",{:.9g}", Sigmoid(outputs[0]));
  if (model_.spec.label_kind == LabelKind::kNumber) {
    return Format(",{:.8g}",
                  model_.calibration.label_mean + model_.calibration.label_scale * outputs[0]);
  }
  std::string probabilities;
  if (model_.spec.label_kind == LabelKind::kClass) {
    const Softmax softmax(outputs);
    const auto cell = [&](float logit) { return Cell(std::exp(softmax.LogProbability(logit))); };
    for (size_t i = 0; options_.probabilities && i < outputs.size(); ++i)
      probabilities += cell(outputs[i]);
    return "," + Field(model_.label_names[softmax.best]) + cell(outputs[softmax.best]) +
           probabilities;
  }
  std::vector<std::string> names;
  double all_right = 1;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] > 0) names.push_back(model_.label_names[i]);
    all_right *= Sigmoid(std::abs(outputs[i]));
    if (options_.probabilities) probabilities += Cell(Sigmoid(outputs[i]));
  }
  return "," + Field(Join(names, ";")) + Cell(all_right) + probabilities;
}

void PredictionTable::Add(int64_t position, std::span<const std::string> ids,
                          std::span<const float> outputs) {
  if (!std::ranges::all_of(outputs, [](float output) { return std::isfinite(output); })) {
    throw Error("the model's output for {} \"{}\" is not finite; check the scale of the features",
                model_.spec.pools() ? "graph" : "node", ids[0]);
  }
  rows_.emplace_back(position, Field(ids[0]) + (ids.size() > 1 ? "," + Field(ids[1]) : "") +
                                   Cells(outputs) + "\n");
}

int64_t PredictionTable::Write(Communicator& comm, int64_t positions, FileWriter* file) {
  std::ranges::sort(rows_);
  if (file != nullptr) file->Write(header_ + "\n");
  const int64_t window =
      CeilDiv(kCellsPerWindow, 3 + (options_.probabilities ? model_.spec.classes : 0));
  int64_t written = 0;
  auto next = rows_.begin();
  for (int64_t first = 0; first < positions; first += window) {
    std::string mine;
    for (; next != rows_.end() && next->first < first + window; ++next) {
      const RowHeader header{.position = next->first, .length = next->second.size()};
      mine.append(reinterpret_cast<const char*>(&header), sizeof(header)).append(next->second);
    }
    const std::vector<std::string> messages = GatherStrings(comm, mine);
    std::vector<std::string_view> ordered(window);
    for (std::string_view rest : messages) {
      for (RowHeader header{}; !rest.empty(); ++written) {
        std::memcpy(&header, rest.data(), sizeof(header));
        ordered[header.position - first] = rest.substr(sizeof(header), header.length);
        rest.remove_prefix(sizeof(header) + header.length);
      }
    }
    if (file == nullptr) continue;
    for (const std::string_view row : ordered) file->Write(row);
  }
  return written;
}

}  // namespace mqgnn
