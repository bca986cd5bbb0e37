find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_subdirectory(emulation)
add_subdirectory(bench)

# The code under test is optimised. The tests' own hardly needs to be, and compiles faster so.
add_compile_options(-Og)

mqgnn_library(test_support
  SOURCES support/test_graph.cc support/thread_communicator.cc
  PUBLIC GTest::gmock hwy::hwy mqgnn_comm mqgnn_partition)

# Written once, against RunOnRanks, and run on threads, on MPI and on torch.distributed.
add_library(rank_tests OBJECT
  common/comm/communicator_test.cc trainer/parallel/crossing_test.cc
  trainer/parallel/device_racom_test.cc trainer/parallel/racom_test.cc)
target_link_libraries(rank_tests PUBLIC mqgnn_checks mqgnn_parallel mqgnn_test_support)

# Everything that needs no LibTorch, and so also runs under the thread sanitizer.
add_executable(unit_tests
  common/base/cgroup_test.cc common/base/files_test.cc common/base/ordered_queue_test.cc
  common/base/values_test.cc common/comm/nccl_test.cc common/graph/paged_test.cc
  common/graph/sampling_test.cc common/sampling/weights_test.cc
  common/sampling/event_code_test.cc common/sampling/samplers_test.cc common/kernels/binary_test.cc trainer/model/metrics_test.cc
  trainer/parallel/optimizer_test.cc trainer/parallel/mapping_test.cc
  common/kernels/pair_loss_test.cc trainer/parallel/key_plan_test.cc
  trainer/parallel/table_test.cc
  common/kernels/cuda_kernels_test.cc common/kernels/chain_test.cc
  common/kernels/kernels_test.cc graph_server/faults_test.cc graph_server/scheduler_test.cc
  graph_server/server_test.cc launcher/hosts_test.cc partition/methods_test.cc
  support/thread_ranks.cc trainer/data/depth_controller_test.cc
  trainer/data/device_feed_test.cc trainer/data/pipeline_test.cc
  trainer/data/remote_rows_test.cc trainer/parallel/sync_controller_test.cc trainer/run/run_test.cc
  trainer/run/report_test.cc)
target_link_libraries(unit_tests PRIVATE
  rank_tests mqgnn_emulated_cuda mqgnn_hosts mqgnn_readers mqgnn_run mqgnn_server GTest::gtest_main)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     PROPERTIES LABELS unit TIMEOUT 120)

add_executable(model_tests
  support/thread_ranks.cc trainer/model/inference_test.cc trainer/model/layers_test.cc
  trainer/model/edge_inputs_test.cc trainer/model/model_test.cc
  trainer/parallel/gpu_training_test.cc trainer/embed/embedding_test.cc trainer/embed/walks_test.cc
  trainer/parallel/strategies_test.cc ../docs/examples/outer_labor.cc ../docs/examples/spread.cc)
target_link_libraries(model_tests PRIVATE
  mqgnn_emulated_cuda mqgnn_emulated_torch_stream mqgnn_commands mqgnn_runner mqgnn_test_support
  GTest::gtest_main)
gtest_discover_tests(model_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     PROPERTIES LABELS model TIMEOUT 120)

add_executable(mpi_tests support/mpi_ranks.cc)
target_link_libraries(mpi_tests PRIVATE rank_tests mqgnn_emulated_cuda mqgnn_mpi)
find_program(MPIEXEC_EXECUTABLE mpirun REQUIRED)
foreach(ranks 2 3)
  add_test(NAME RankTestsOnMpi/${ranks}
           COMMAND ${MPIEXEC_EXECUTABLE} -n ${ranks} --oversubscribe --bind-to none
                   $<TARGET_FILE:mpi_tests> --gtest_brief=1)
  set_tests_properties(RankTestsOnMpi/${ranks} PROPERTIES LABELS mpi TIMEOUT 120)
endforeach()

add_subdirectory(fuzz)

add_custom_target(tests DEPENDS
  benchmarks emulated_serve_model emulated_train fuzzers unit_tests model_tests mpi_tests)

if(nanobind_FOUND)
  nanobind_add_module(_rank_tests NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN rank_tests
    support/python_ranks.cc ../python/binding/scripted_ranks.cc)
  target_link_libraries(_rank_tests PRIVATE rank_tests mqgnn_emulated_cuda)
  set_target_properties(_rank_tests PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
  add_dependencies(tests _rank_tests emulated_core)
endif()
