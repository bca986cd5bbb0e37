#include "trainer/inference/service/deployment.h"

#include "common/base/checksum.h"
#include "common/comm/thread_communicator.h"
#include "common/rpc/address.h"
#include "trainer/inference/questions.h"
#include "trainer/inference/transfer.h"

namespace mqgnn {
namespace {

bool HasDataset(const Deployment* deployment, const Job& job) {
  return deployment != nullptr &&
         deployment->graph().info().fingerprint == job.graph.info().fingerprint;
}

Job OpenAlone(Communicator& comm, const JobOptions& options, const Deployment* earlier) {
  if (earlier != nullptr && !IsAddress(options.graph)) {
    JobOptions trusting = options;
    trusting.no_verify = true;
    if (Job job = OpenJob(comm, trusting); HasDataset(earlier, job)) return job;
  }
  return OpenJob(comm, options);
}

}  // namespace

Deployment::Deployment(const Source& source, const Path& model_file, const Deployment* earlier)
    : comm_(std::move(MakeThreadCommunicators(1)[0])),
      job_(OpenAlone(*comm_, source.job, earlier)),
      directory_(HasDataset(earlier, job_) ? earlier->directory_
                                           : std::make_shared<NodeDirectory>(job_.graph)),
      embedding_(source.load_embedding(job_, model_file)) {
  if (embedding_) {
    version_ = FileChecksum(model_file);
    return;
  }
  const MappedFile file(model_file);
  version_ = Checksum().Add(file.bytes()).hex();
  trained_ = TransferTo(job_.graph, DecodeModel(file.text(), model_file));
  model_.emplace(trained_.spec, trained_.calibration);
  if (!trained_.spec.pools()) return;
  RequireGraphIds(job_.graph.info());
  Graphs all = OwnGraphs(job_);
  graphs_ = std::move(all.members);
  graphs_.mean_pool = trained_.spec.head == Head::kMeanPool;
  for (std::string& id : all.ids) graph_numbers_.emplace(std::move(id), std::ssize(graph_numbers_));
}

std::optional<int64_t> Deployment::FindGraph(const std::string& id) const {
  const auto found = graph_numbers_.find(id);
  return found == graph_numbers_.end() ? std::nullopt : std::optional(found->second);
}

void Deployment::CheckServers() const {
  if (graph().all_mapped()) return;
  std::vector<NodeId> one_of_each;
  for (int part = 0; part < graph().info().num_parts(); ++part)
    one_of_each.push_back(NodeId{graph().ranges().range(part).begin});
  graph().Sample(one_of_each, {.fanout = 0});
}

}  // namespace mqgnn
