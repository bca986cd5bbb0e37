#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "model_server/node_directory.h"
#include "model_server/recommender.h"
#include "model_server/script.h"
#include "trainer/data/tasks/labelled.h"
#include "trainer/infer/neighborhood.h"
#include "trainer/run/model_file.h"

namespace mqgnn {

// A run of `embed`, as the service uses it. One thread at a time may call `vectors`.
struct ServedEmbedding {
  int64_t dim = 0;
  int64_t layers = 0;
  std::function<Array<float>(std::span<const Ordinal>, const std::vector<int>& fanouts)> vectors;
  bool ranks = true;  // Whether those can rank links.
};

// A model on an open graph. A query keeps the one that it began with, so a new one can take over at
// any moment.
class Deployment {
 public:
  struct Source {
    JobOptions job;
    // All deployments share it, since LibTorch keeps memory for every stream that it has seen.
    std::shared_ptr<Accelerator> gpu;
    // Nothing unless the file is a model of `embed`.
    std::function<std::optional<ServedEmbedding>(Job&, const Path&)> load_embedding;
    bool exact = false;              // Whether to recommend without an index.
    std::shared_ptr<Script> script;  // If the model is its, and in no file.
  };

  // If `earlier` has the same dataset, its directory is shared.
  Deployment(const Source& source, const Path& model_file, const Deployment* earlier);
  // The same model, on a graph that is opened again.
  Deployment(const Source& source, const Deployment& earlier);

  const DistGraph& graph() const { return job_.graph; }
  const MemoryBudget& memory() const { return job_.memory; }
  const Resources& resources() const { return job_.resources; }
  const NodeDirectory& directory() const { return *directory_; }
  const std::string& version() const { return version_; }  // The model file's checksum.

  // The first goes with the second or the third. Or there is only the fourth.
  const TrainedModel* trained() const { return embedding_ ? nullptr : &trained_; }
  Script* script() const { return script_.get(); }
  const Model* model() const { return model_ ? &*model_ : nullptr; }
  const ServedEmbedding* embedding() const { return embedding_ ? &*embedding_ : nullptr; }

  // Null if the CPU computes.
  const Neighborhood::Device* device() const { return device_ ? &*device_ : nullptr; }

  int64_t layers() const { return embedding_ ? embedding_->layers : trained_.spec.layers; }

  Recommender& recommender() const { return recommender_; }  // For the one thread that computes.

  // For a model of whole graphs.
  std::optional<int64_t> FindGraph(const std::string& id) const;
  const Labelled& graphs() const { return graphs_; }

  // Throws once a graph server has been silent for the time-out, or has come back without this
  // version of the dataset. No later query can then reach it.
  void CheckServers() const;

 private:
  Deployment(const JobOptions& options, const Deployment* earlier, bool exact);
  void Adopt(TrainedModel trained);
  void AdoptScript(const std::shared_ptr<Script>& script, bool again);
  void FindGraphs();
  void UseGpu(const std::shared_ptr<Accelerator>& gpu, const Deployment* earlier);

  std::unique_ptr<Communicator> comm_;
  Job job_;
  std::shared_ptr<const NodeDirectory> directory_;
  std::string version_;
  TrainedModel trained_;
  std::optional<Model> model_;
  std::shared_ptr<Script> script_;
  std::optional<ServedEmbedding> embedding_;
  std::shared_ptr<const FileReader> table_file_;  // Its file, whatever becomes of the name.
  Labelled graphs_;
  std::unordered_map<std::string, int64_t> graph_numbers_;
  std::shared_ptr<DeviceGraph> device_graph_;
  Array<float> device_weights_;
  std::optional<BatchBuffer> buffer_;
  std::optional<Neighborhood::Device> device_;
  mutable Recommender recommender_;
};

}  // namespace mqgnn
