mqgnn_library(base
  SOURCES base/checksum.cc base/config_file.cc base/csv.cc base/files.cc base/format.cc base/host.cc
          base/log.cc base/memory_pool.cc base/npy.cc base/options.cc base/parallel.cc
          base/program.cc base/shared_memory.cc base/staged_output.cc base/text.cc
  PRIVATE CLI11::CLI11 OpenMP::OpenMP_CXX spdlog::spdlog tomlplusplus::tomlplusplus xxhash::xxhash)
set_property(SOURCE base/program.cc PROPERTY COMPILE_DEFINITIONS MQGNN_VERSION="${PROJECT_VERSION}")

mqgnn_library(graph
  SOURCES graph/dist_graph.cc graph/draw.cc graph/feature_cache.cc graph/graph_info.cc
          graph/mapped_part.cc
  PUBLIC mqgnn_base)

mqgnn_library(store
  SOURCES store/dataset.cc store/description.cc store/manifest.cc
  PUBLIC mqgnn_graph nlohmann_json::nlohmann_json
  PRIVATE mqgnn_manifest_proto)

mqgnn_library(sampling SOURCES sampling/neighbor_sampler.cc PUBLIC mqgnn_graph)

mqgnn_library(kernels
  SOURCES kernels/aggregation.cc kernels/sparse_matrix.cc kernels/cpu/hidden_backward.cc
          kernels/cpu/hidden_forward.cc kernels/cpu/sparse_product.cc
  PUBLIC mqgnn_sampling
  PRIVATE hwy::hwy)
# One build of each kernel per vector width, and for the processors that multiply bfloat16. Scalable
# vectors cannot be kept in arrays of sums.
target_compile_definitions(mqgnn_kernels PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)")

mqgnn_library(rpc
  SOURCES rpc/channel.cc rpc/cluster.cc rpc/codec.cc rpc/remote_part.cc rpc/socket.cc
  PUBLIC mqgnn_store
  PRIVATE cppzmq mqgnn_rpc_proto)

mqgnn_library(comm SOURCES comm/communicator.cc comm/thread_communicator.cc PUBLIC mqgnn_base)

mqgnn_library(mpi
  SOURCES comm/mpi_communicator.cc comm/mpi_progress.cc comm/mpi_watch.cc comm/world.cc
  PUBLIC mqgnn_comm
  PRIVATE MPI::MPI_CXX)
