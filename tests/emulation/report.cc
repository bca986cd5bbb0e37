// As a program ends, this adds a line of JSON to the file that MQGNN_EMULATION_REPORT names: the
// emulation's counts, and the work that the host has done since the GPU began to compute.

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "common/base/host.h"
#include "common/graph/dist_graph.h"
#include "common/kernels/chain.h"
#include "tests/emulation/emulation.h"

#define MQGNN_RUN_CHAIN "_ZN5mqgnn8RunChainERKNS_5ChainEPfPSt6vectorINS_8KeptStepESaIS5_EE"
#define MQGNN_PRODUCT "_ZN5mqgnn13SparseProductERKNS_12SparseMatrixENS_8RowsViewEPfNS_6OutputEl"
#define MQGNN_SAMPLE \
  "_ZNK5mqgnn9DistGraph6SampleESt4spanIKNS_6NodeIdELm18446744073709551615EERKNS_13SampleOptionsE"

namespace mqgnn::emulation {
namespace {

std::atomic<int64_t> host_kernels = 0;
std::atomic<int64_t> host_edges = 0;

void Note(std::atomic<int64_t>& count, int64_t more) {
  if (Count().torch_operations > 0) count += more;
}

void WriteReport() {
  const std::optional<std::string> file = GetEnvironment("MQGNN_EMULATION_REPORT");
  if (!file) return;
  const Counts counts = Count();
  const nlohmann::json report = {{"launches", counts.launches},
                                 {"torch_operations", counts.torch_operations},
                                 {"copies", counts.copies},
                                 {"waits", counts.waits},
                                 {"bytes_to_device", counts.bytes_to_device},
                                 {"bytes_to_host", counts.bytes_to_host},
                                 {"most_queued", counts.most_queued},
                                 {"peak_bytes", counts.peak_bytes},
                                 {"host_kernels", host_kernels.load()},
                                 {"host_edges", host_edges.load()}};
  std::ofstream(*file, std::ios::app) << report.dump() + "\n";
}

[[maybe_unused]] const int kRegistered = std::at_quick_exit(WriteReport);

}  // namespace

// The linker sends each call to the second function of a pair, and gives the first the real one.
void RealRunChain(const Chain&, float*, KeptSteps*) asm("__real_" MQGNN_RUN_CHAIN);
void CountRunChain(const Chain& chain, float* out, KeptSteps* kept) asm("__wrap_" MQGNN_RUN_CHAIN);
void RealProduct(const SparseMatrix&, RowsView, float*, Output,
                 int64_t) asm("__real_" MQGNN_PRODUCT);
void CountProduct(const SparseMatrix& matrix, RowsView input, float* out, Output mode,
                  int64_t terms) asm("__wrap_" MQGNN_PRODUCT);
Neighbors RealSample(const DistGraph*, std::span<const NodeId>,
                     const SampleOptions&) asm("__real_" MQGNN_SAMPLE);
Neighbors CountSample(const DistGraph* graph, std::span<const NodeId> nodes,
                      const SampleOptions& options) asm("__wrap_" MQGNN_SAMPLE);

void CountRunChain(const Chain& chain, float* out, KeptSteps* kept) {
  Note(host_kernels, 1);
  RealRunChain(chain, out, kept);
}

void CountProduct(const SparseMatrix& matrix, RowsView input, float* out, Output mode,
                  int64_t terms) {
  Note(host_kernels, 1);
  RealProduct(matrix, input, out, mode, terms);
}

Neighbors CountSample(const DistGraph* graph, std::span<const NodeId> nodes,
                      const SampleOptions& options) {
  Neighbors drawn = RealSample(graph, nodes, options);
  Note(host_edges, drawn.sources.size());
  return drawn;
}

}  // namespace mqgnn::emulation
