set(options base/config_file.cc base/options.cc)
mqgnn_library(base
  SOURCES base/cgroup.cc base/checksum.cc base/csv.cc base/files.cc base/format.cc base/host.cc
          base/input_stream.cc base/log.cc base/memory_pool.cc base/network.cc base/npy.cc
          base/page_requests.cc base/parallel.cc base/program.cc base/progress.cc
          base/scratch_file.cc base/shared_memory.cc base/staged_output.cc base/text.cc
          base/text_decoder.cc base/watched_file.cc ${options}
  PRIVATE CLI11::CLI11 ICU::uc nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX spdlog::spdlog
          tomlplusplus::tomlplusplus xxhash::xxhash ZLIB::ZLIB
          rt)  # Before glibc 2.34, shared memory is in librt.
set_property(SOURCE ${options} PROPERTY COMPILE_OPTIONS ${MQGNN_COLD_CODE})
# The Python extension has a copy of its own, so the linker must be able to leave this one out.
set_property(SOURCE base/log.cc PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
set_property(SOURCE base/program.cc PROPERTY COMPILE_DEFINITIONS MQGNN_VERSION="${PROJECT_VERSION}")

mqgnn_library(graph
  SOURCES graph/dist_graph.cc graph/draw.cc graph/edge_data.cc graph/events.cc
          graph/feature_cache.cc graph/graph_info.cc graph/mapped_draws.cc graph/mapped_events.cc
          graph/mapped_part.cc graph/mapped_places.cc graph/merge_neighbors.cc graph/scan.cc
  PUBLIC mqgnn_base)

file(GLOB sampler_kinds CONFIGURE_DEPENDS sampling/kinds/*.cc)
mqgnn_library(sampling
  SOURCES sampling/block.cc sampling/event_code.cc sampling/history_sampler.cc
          sampling/neighbor_sampler.cc sampling/sampler.cc ${sampler_kinds}
  PUBLIC mqgnn_graph)

mqgnn_library(kernels
  SOURCES kernels/aggregation.cc kernels/attention.cc kernels/binary.cc kernels/chain.cc
          kernels/columns.cc kernels/edge_inputs.cc kernels/embedding/kernels.cc
          kernels/plain.cc kernels/relations.cc kernels/sparse_matrix.cc kernels/weight_update.cc
  PUBLIC mqgnn_sampling)
# Vectorised, but without fused multiply-adds: replicas on different processors keep the same bits.
set_property(SOURCE kernels/weight_update.cc PROPERTY COMPILE_OPTIONS -fno-math-errno
             -fno-trapping-math -ffp-contract=off)

mqgnn_library(device SOURCES device/arena.cc device/host_device.cc PUBLIC mqgnn_base)

mqgnn_library(comm
  SOURCES comm/communicator.cc comm/staged_communicator.cc
  PUBLIC mqgnn_device)

# All that calls CUDA or NCCL. A program links one of three forms of it: the real one, one that says
# that it is absent, or the same sources on the emulation of tests/.
set(cuda_sources
  comm/nccl_communicator.cc device/cuda_device.cc kernels/cuda/aggregation.cu
  kernels/cuda/embedding.cu kernels/cuda/events.cu kernels/cuda/input_rows.cu
  kernels/cuda/ranking.cu kernels/cuda/relations.cu kernels/cuda/row_passes.cu
  kernels/cuda/sampling.cu kernels/cuda/sparse_product.cu
  kernels/cuda/status.cc kernels/cuda/values.cu kernels/cuda/weight_update.cu)
list(TRANSFORM cuda_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(MQGNN_CUDA_SOURCES ${cuda_sources} PARENT_SCOPE)
if(MQGNN_CUDA)
  # With a runtime of its own, the same code goes with a PyTorch for any version of CUDA.
  mqgnn_library(cuda OBJECT SOURCES ${cuda_sources} PUBLIC mqgnn_comm CUDA::cudart_static)
  mqgnn_library(nccl_loader OBJECT SOURCES comm/nccl_loader.cc PUBLIC mqgnn_base ${CMAKE_DL_LIBS})
  target_link_libraries(mqgnn_nccl_loader PRIVATE CUDA::cudart_static)
  foreach(library mqgnn_cuda mqgnn_nccl_loader)
    target_include_directories(${library} SYSTEM PRIVATE ${nccl_INCLUDE_DIR})
  endforeach()
  set_target_properties(mqgnn_cuda PROPERTIES CUDA_STANDARD 20 UNITY_BUILD OFF)
  target_compile_options(mqgnn_cuda PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --extended-lambda -Xfatbin=-compress-all>)
  if(NOT SKBUILD)  # It would double the kernels' size, of which the wheel has three copies.
    target_compile_options(mqgnn_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
  endif()
endif()
mqgnn_library(no_cuda OBJECT SOURCES comm/no_nccl.cc device/no_cuda.cc PUBLIC mqgnn_comm)

# The first multiply no bfloat16 and count no bits, so one build serves every processor with AVX-512.
set(widths_only kernels/cpu/row_passes.cc kernels/cpu/softmax.cc kernels/cpu/teams.cc
                kernels/cpu/tiles/attention.cc kernels/cpu/tiles/rows.cc kernels/cpu/tiles/sums.cc)
set(vectorised ${widths_only} kernels/cpu/packed_product.cc kernels/cpu/tiles/pairs.cc
               kernels/cpu/tiles/products.cc)
set_property(SOURCE kernels/cpu/row_passes.cc PROPERTY COMPILE_OPTIONS -fno-math-errno
             -fno-trapping-math)
set_property(SOURCE kernels/cpu/teams.cc PROPERTY COMPILE_OPTIONS -fno-math-errno -fno-trapping-math
             -fopenmp-simd)
if(MQGNN_SANITIZE MATCHES address)  # Guarding the scope of each inlined vector triples their build.
  set_property(SOURCE ${vectorised} APPEND PROPERTY COMPILE_OPTIONS
               -fno-sanitize-address-use-after-scope)
endif()
target_sources(mqgnn_kernels PRIVATE ${vectorised}
  kernels/cpu/tiles/chain_backward.cc kernels/cpu/tiles/chain_forward.cc
  kernels/cpu/tiles/chain_parts.cc kernels/cpu/tiles/feeder.cc)
set_property(SOURCE ${vectorised} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)  # Each includes itself.
target_link_libraries(mqgnn_kernels PRIVATE hwy::hwy)
# One build of each kernel per vector width, and for the processors that multiply bfloat16. Scalable
# vectors cannot be kept in arrays of sums.
set(unused HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)
if(MQGNN_SANITIZE STREQUAL thread)  # Threads share their work alike at every width.
  string(APPEND unused |HWY_AVX3|HWY_AVX3_ZEN4|HWY_AVX3_SPR)
endif()
target_compile_definitions(mqgnn_kernels PUBLIC "HWY_DISABLED_TARGETS=(${unused})")
set_property(SOURCE ${widths_only} APPEND PROPERTY COMPILE_OPTIONS -UHWY_DISABLED_TARGETS
             "-DHWY_DISABLED_TARGETS=(${unused}|HWY_AVX3_ZEN4|HWY_AVX3_SPR)")

mqgnn_library(tables
  SOURCES tables/arrow_module.cc tables/cells.cc tables/id_columns.cc tables/input_files.cc
          tables/keyed_table.cc tables/label_kinds.cc tables/labels.cc tables/spool.cc
          tables/table.cc tables/text_blocks.cc tables/text_layout.cc tables/text_table.cc
          tables/times.cc tables/workspace.cc
  PUBLIC mqgnn_base
  PRIVATE absl::time ${CMAKE_DL_LIBS})
mqgnn_library(arrow_table
  SOURCES tables/arrow_table.cc
  PUBLIC mqgnn_tables
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared)

mqgnn_library(store COLD
  SOURCES store/dataset.cc store/description.cc store/manifest.cc
  PUBLIC mqgnn_graph nlohmann_json::nlohmann_json
  PRIVATE mqgnn_manifest_proto)

mqgnn_library(rpc
  SOURCES rpc/address.cc rpc/channel.cc rpc/cluster.cc rpc/codec.cc rpc/keys.cc rpc/link.cc
          rpc/remote_part.cc rpc/socket.cc
  PUBLIC mqgnn_store
  PRIVATE cppzmq mqgnn_rpc_proto sodium::sodium)

mqgnn_library(daemon
  SOURCES daemon/http_server.cc daemon/long_life.cc daemon/metrics_page.cc daemon/service_manager.cc
          daemon/worker_pool.cc
  PUBLIC mqgnn_base
  PRIVATE microhttpd::microhttpd prometheus-cpp::core)

mqgnn_library(mpi
  SOURCES comm/mpi_communicator.cc comm/mpi_library.cc comm/mpi_progress.cc comm/mpi_watch.cc
          comm/world.cc
  PUBLIC mqgnn_comm
  PRIVATE ${CMAKE_DL_LIBS})
