#include "trainer/job/job_options.h"

#include "common/rpc/keys.h"

namespace mqgnn {

void JobOptions::DeclareGraph(Options& options) {
  options.Text("GRAPH", "GRAPH", graph, "A dataset folder, or server addresses joined by commas")
      .required = true;
}

void JobOptions::DeclareDevice(Options& options) {
  options.Choice("--device", device,
                 {{"auto", Processor::kAuto}, {"cpu", Processor::kCpu}, {"cuda", Processor::kCuda}},
                 "Where the model computes; auto takes the GPUs if every rank has one. Local rank "
                 "i takes the i-th of CUDA_VISIBLE_DEVICES");
}

void JobOptions::DeclareGpuUse(Options& options) {
  options.Choice("--collectives", nccl, {{"auto", true}, {"mpi", false}},
                 "How GPUs share gradients; auto is NCCL, unless ranks share a GPU");
  DeclareDeviceMemory(options);
}

void JobOptions::DeclareDeviceMemory(Options& options) {
  options.Size("--device-memory", device_memory, 1 << 10,
               "GPU memory per rank; auto divides 90% of what a GPU has free among its ranks. A "
               "step that would not fit is refused");
}

void JobOptions::DeclareTimeout(Options& options) {
  options.Number("--timeout", timeout, 0.1, 1e6,
                 "Seconds that a server or rank may be silent; slow work does not count");
}

void JobOptions::DeclareInterface(Options& options) {
  options.Text("--interface", "NAME", interface, "The network of MPI and NCCL, such as eth1");
}

void JobOptions::DeclareAccess(Options& options) {
  options.Choice("--map", map, {{"host", Map::kHost}, {"own", Map::kOwn}, {"none", Map::kNone}},
                 "Which served parts a rank maps instead of asking for: all on its host, only its "
                 "home parts, or none");
  options.AutoInteger("--threads", threads, 1, 4096,
                      "Computing threads per rank; auto divides a host's cores among its ranks, "
                      "and leaves one in eight to samplers and servers");
  options.Size("--memory", memory, 1 << 20,
               "Memory per rank for the model, the examples, the cache, batches and inference; "
               "auto divides 90% of what a host has free. Libraries and mapped files come on top");
  DeclareTimeout(options);
  ClientKeys::Declare(options, key, server_key);
  options.Flag("--no-verify", no_verify, "Skip reading a dataset folder to compare its checksums");
}

void JobOptions::DeclareResources(Options& options) {
  options.Group("Machine and network");
  DeclareDevice(options);
  DeclareInterface(options);
  DeclareAccess(options);
  options.Flag("--print-graph", print_graph, "").saved = false;
  options.Flag("--other-rank", other_rank, "").saved = false;
  options.Text("--launch-id", "ID", launch_id, "").saved = false;
  options.Flag("--launched-servers", launched_servers, "").saved = false;
}

}  // namespace mqgnn
