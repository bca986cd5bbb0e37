#pragma once

#include <memory>

#include "common/sampling/sampler.h"
#include "trainer/data/tasks/edges.h"
#include "trainer/data/tasks/labelled.h"
#include "trainer/data/tasks/links.h"
#include "trainer/data/tasks/listed.h"
#include "trainer/job/job.h"
#include "trainer/model/metrics.h"
#include "trainer/model/options.h"

namespace mqgnn {

// What a run learns on a dataset: the model that fits it, the examples, and how they are scored.
class Task {
 public:
  struct Setup {
    ModelOptions model;
    TaskOptions task;
    SamplingOptions sampling;
    bool full_batch = false;
    bool scored = true;

    int64_t per_step() const { return full_batch ? int64_t{1} << 50 : sampling.batch_size; }
  };

  // A collective. Throws InputError if the options and the dataset do not go together. The job must
  // outlive it.
  Task(const Job& job, Setup setup);

  // The same for a model that is only to be scored. Of the setup, it takes the seed and the task.
  struct Trained {
    const ModelSpec& spec;
    const Calibration& calibration;
    const std::vector<std::string>& label_names;
  };
  Task(const Job& job, Setup setup, const Trained& trained);

  const ListedExamples* listed() const { return listed_ ? &*listed_ : nullptr; }
  const ModelSpec& spec() const { return spec_; }
  const Calibration& calibration() const { return calibration_; }
  const Examples& training() const;
  int target_type() const { return target_type_; }
  std::vector<int> seed_types() const;  // That one, or those of a pair's ends.
  std::vector<std::string> label_names() const;
  std::string Describe() const;  // Such as "140 of 2,708 nodes".

  // For `auto`, one that a model which always gives the commonest answer does not win.
  Metric metric() const;
  Metric MetricNamed(const std::string& name) const;

  // A collective: this rank's share of the validation or test examples.
  Seeds HeldOut(Split split, const Metric& metric) const;

  // A collective: the score on such examples of a rule that learns next to nothing, and its name.
  double BaselineScore(const Seeds& seeds, const Metric& metric) const;
  std::string baseline_name() const;

  // A collective: takes the scales that some weights were learned with, in place of its own.
  void Adopt(const Calibration& scales);

 private:
  const Column* ListedPairs() const;
  std::string DefaultMetric() const;
  const Column& LabelColumn() const;
  void Shape();
  void ShapeLinks();
  void LoadTraining();
  void MatchClasses(const std::vector<std::string>& names);
  Labelled Load(Split split) const;
  std::vector<float> UsualOutputs() const;
  void WeighClasses();
  void ScaleNumbers(Labelled& examples) const;

  const Job& job_;
  Setup setup_;
  int target_type_ = 0;
  ModelSpec spec_;
  Calibration calibration_;
  Labelled labelled_;
  std::optional<ListedExamples> listed_;
  std::unique_ptr<Links> links_;  // A task of links has one of these two.
  std::unique_ptr<Examples> next_links_;
  std::vector<int64_t> class_counts_;  // Of the training examples.
  // A trained model's, and the place among them of each class of the labels.
  std::vector<std::string> known_classes_;
  std::vector<int64_t> places_;
};

// How a model takes this graph's nodes and edges: its `features`, `inputs`, `relations`, and all
// from `timed` on.
void FitToGraph(const GraphInfo& graph, ModelSpec& spec);

}  // namespace mqgnn
