#pragma once

#include <memory>

#include "common/sampling/sampler.h"
#include "trainer/job/train_options.h"
#include "trainer/run/metrics.h"
#include "trainer/tasks/labelled.h"
#include "trainer/tasks/links.h"

namespace mqgnn {

// What a run learns on a dataset: the model that fits it, the examples, and how they are scored.
class Task {
 public:
  // A collective. Throws InputError if the options and the dataset do not go together. The
  // references must outlive it.
  Task(const Job& job, const TrainOptions& options);

  const ModelSpec& spec() const { return spec_; }
  const Calibration& calibration() const { return calibration_; }
  const Examples& training() const;
  int target_type() const { return target_type_; }
  std::vector<std::string> label_names() const;
  std::string Describe() const;  // Such as "140 of 2,708 nodes".

  // One that a model which always gives the commonest answer does not win.
  std::string default_metric() const;

  // A collective: this rank's share of the validation or test examples.
  Seeds HeldOut(Split split, const Metric& metric) const;

  // A collective: the score on such examples of a rule that learns next to nothing, and its name.
  double BaselineScore(const Seeds& seeds, const Metric& metric) const;
  std::string baseline_name() const;

  // A collective: takes the scales that some weights were learned with, in place of its own.
  void Adopt(const Calibration& scales);

 private:
  Labelled Load(Split split) const;
  std::vector<float> UsualOutputs() const;
  void WeighClasses();
  void ScaleNumbers(Labelled& examples) const;

  const Job& job_;
  const TrainOptions& options_;
  int target_type_ = 0;
  ModelSpec spec_;
  Calibration calibration_;
  Labelled labelled_;
  std::unique_ptr<Links> links_;
  std::vector<int64_t> class_counts_;  // Of the training examples.
};

// How a model takes this graph's nodes and edges: its `features`, `inputs` and `relations`.
void FitToGraph(const GraphInfo& graph, ModelSpec& spec);

}  // namespace mqgnn
