#include "trainer/inference/prediction_table.h"

#include <cmath>
#include <cstring>

#include "common/base/csv.h"
#include "common/base/error.h"

namespace mqgnn {
namespace {

constexpr int64_t kCellsPerWindow = 1 << 20;

// Precedes each row's text in a message.
struct RowHeader {
  Ordinal ordinal;
  size_t length;
};

}  // namespace

PredictionTable::PredictionTable(const std::vector<std::string>& label_names,
                                 const Options& options)
    : header_("id,prediction,score"), options_(options) {
  for (const std::string& name : label_names) {
    labels_.push_back(Field(name));
    if (options.probabilities) header_ += "," + CsvField("p_" + name);
  }
}

std::string PredictionTable::Field(const std::string& text) const {
  return CsvField(options_.exact_text ? text : GuardFormula(text));
}

void PredictionTable::Add(Ordinal ordinal, const std::string& id, std::span<const float> logits) {
  const Softmax softmax(logits);
  if (!std::isfinite(softmax.log_total)) {
    throw Error("the model's output for node \"{}\" is not finite; check the scale of the features",
                id);
  }
  const auto cell = [&](float logit) {
    return Format(",{:.6g}", std::exp(softmax.LogProbability(logit)));
  };
  std::string row = Field(id) + "," + labels_[softmax.best] + cell(logits[softmax.best]);
  if (options_.probabilities) {
    for (const float logit : logits) row += cell(logit);
  }
  rows_.emplace_back(ordinal, row + "\n");
}

int64_t PredictionTable::Write(Communicator& comm, int64_t nodes, FileWriter* file) {
  std::ranges::sort(rows_);
  if (file != nullptr) file->Write(header_ + "\n");
  const int64_t window =
      CeilDiv(kCellsPerWindow, 3 + (options_.probabilities ? std::ssize(labels_) : 0));
  int64_t written = 0;
  auto next = rows_.begin();
  for (int64_t first = 0; first < nodes; first += window) {
    std::string mine;
    for (; next != rows_.end() && Index(next->first) < first + window; ++next) {
      const RowHeader header{.ordinal = next->first, .length = next->second.size()};
      mine.append(reinterpret_cast<const char*>(&header), sizeof(header)).append(next->second);
    }
    const std::vector<std::string> messages = GatherStrings(comm, mine);
    std::vector<std::string_view> ordered(window);
    for (std::string_view rest : messages) {
      for (RowHeader header{}; !rest.empty(); ++written) {
        std::memcpy(&header, rest.data(), sizeof(header));
        ordered[Index(header.ordinal) - first] = rest.substr(sizeof(header), header.length);
        rest.remove_prefix(sizeof(header) + header.length);
      }
    }
    if (file == nullptr) continue;
    for (const std::string_view row : ordered) file->Write(row);
  }
  return written;
}

}  // namespace mqgnn
