#include "model_server/deployment.h"

#include "common/base/log.h"
#include "trainer/infer/questions.h"
#include "trainer/infer/transfer.h"

namespace mqgnn {

Deployment::Deployment(const JobOptions& options, const Deployment* earlier, bool exact)
    : comm_(MakeLoneCommunicator()),
      job_(OpenJob(*comm_, options)),
      directory_(earlier != nullptr &&
                         earlier->graph().info().fingerprint == graph().info().fingerprint
                     ? earlier->directory_
                     : std::make_shared<NodeDirectory>(graph())),
      recommender_(*this, job_, exact) {}

Deployment::Deployment(const Source& source, const Path& model_file, const Deployment* earlier)
    : Deployment(source.job, earlier, source.exact) {
  if (source.script) {
    AdoptScript(source.script, earlier != nullptr);
    return;
  }
  embedding_ = source.load_embedding(job_, model_file);
  if (embedding_) {
    RefuseTimes(graph().info(), "a model of `embed`");
    table_file_ = std::make_shared<FileReader>(model_file);
    version_ = FileChecksum(model_file);
    return;
  }
  const FileReader file(model_file);
  version_ = FileChecksum(file);
  Adopt(LoadModel(PathThrough(file.descriptor())));
  UseGpu(source.gpu, earlier);
}

Deployment::Deployment(const Source& source, const Deployment& earlier)
    : Deployment(source.job, &earlier, source.exact) {
  if (source.script) {
    AdoptScript(source.script, false);
    return;
  }
  version_ = earlier.version_;
  table_file_ = earlier.table_file_;
  if (!table_file_) {
    Adopt(earlier.trained_);
    UseGpu(source.gpu, &earlier);
    return;
  }
  const Path file = PathThrough(table_file_->descriptor());
  if (FileChecksum(file) != version_)
    throw Error("the model's file has been written over; reload it");
  embedding_ = source.load_embedding(job_, file);
}

void Deployment::Adopt(TrainedModel trained) {
  trained_ = TransferTo(job_.graph, std::move(trained));
  model_ = Model(trained_.spec, trained_.calibration).On(job_.graph.info());
  // Otherwise the first query would wait for that, and all others behind it.
  if (trained_.calibration.link_loss != LinkLoss::kSigmoid && IsBilinear(trained_.spec.head) &&
      trained_.spec.link_relations.empty()) {
    NamedEnds ends;
    ends.FitTo(&trained_);
    try {
      recommender_.Prepare(Ranker::Question::Of(graph().info(), ends), kUsualTargets);
    } catch (const InputError& error) {
      LogWarning("{}", error.what());
    }
  }
  FindGraphs();
}

void Deployment::AdoptScript(const std::shared_ptr<Script>& script, bool again) {
  Script::Loaded loaded = script->Load(graph().info(), again);
  script_ = script;
  trained_ = std::move(loaded.model);
  version_ = std::move(loaded.version);
  FindGraphs();
}

void Deployment::FindGraphs() {
  if (!trained_.spec.pools()) return;
  Graphs all = GraphsToPredict(job_, trained_.spec);
  graphs_ = std::move(all.members);
  for (std::string& id : all.ids) graph_numbers_.emplace(std::move(id), std::ssize(graph_numbers_));
}

// It takes half of the memory, as the one before lives until its last query is answered.
void Deployment::UseGpu(const std::shared_ptr<Accelerator>& gpu, const Deployment* earlier) {
  if (!gpu) return;
  job_.resources.gpu = gpu;
  job_.device_memory = {gpu->memory / 2, "--device-memory"};
  job_.device_memory.Grant("the model", 4 * std::ssize(trained_.weights));
  device_weights_ = Upload<float>(*gpu->stream, trained_.weights);
  const int64_t rows = DeviceGraph::BytesOfAll(graph());
  if (earlier != nullptr && earlier->directory_ == directory_)
    device_graph_ = earlier->device_graph_;
  if (!device_graph_) {
    device_graph_ = std::make_shared<DeviceGraph>(*gpu->stream);
    if (graph().all_mapped() && rows <= job_.device_memory.left() / 2)
      device_graph_->CacheAll(graph());
  }
  if (device_graph_->caches_all) job_.device_memory.Grant("the device cache", rows);
  device_.emplace(job_, *device_graph_, device_weights_, buffer_.emplace(*gpu->stream));
}

std::optional<int64_t> Deployment::FindGraph(const std::string& id) const {
  const auto found = graph_numbers_.find(id);
  return found == graph_numbers_.end() ? std::nullopt : std::optional(found->second);
}

void Deployment::CheckServers() const {
  if (!job_.served) return;
  std::vector<NodeId> one_of_each;
  one_of_each.reserve(graph().info().parts.size());
  for (int part = 0; part < graph().info().num_parts(); ++part)
    one_of_each.push_back(NodeId{graph().ranges().range(part).begin});
  job_.served->Sample(one_of_each, {.fanout = 0});
}

}  // namespace mqgnn
