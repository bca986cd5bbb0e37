# The package's extension. A build folder gets the whole package, in python/mqgnn.
set(package ${CMAKE_CURRENT_BINARY_DIR}/mqgnn)

# Before it imports mqgnn, a process may have loaded an older C++ library than ours, and DGL makes its
# own Protocol Buffers global. So the module has hidden copies of both, and of spdlog, which needs a
# new C++ library.
mqgnn_library(own_log OBJECT SOURCES ../common/base/log.cc
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog_header_only)

set(cuda mqgnn_no_cuda)
if(MQGNN_CUDA)
  set(cuda mqgnn_cuda mqgnn_nccl_loader)
endif()
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  binding/batch_stream.cc binding/bind_batches.cc binding/bind_graph.cc binding/bind_layers.cc
  binding/bind_run.cc binding/bind_sharing.cc binding/example_sets.cc binding/feed.cc
  binding/bind_examples.cc binding/bind_placed.cc binding/bind_results.cc binding/by_type.cc binding/edge_lists.cc
  binding/placed_subgraph.cc binding/bind_gpu.cc binding/layer_graph.cc binding/script_gpu.cc
  binding/module.cc binding/open_graph.cc binding/scripted_ranks.cc binding/subgraph.cc
  binding/waiting.cc binding/watched_world.cc $<TARGET_OBJECTS:mqgnn_own_log>)
target_link_libraries(_core PRIVATE
  $<LINK_LIBRARY:WHOLE_ARCHIVE,${MQGNN_STATIC_PROTOBUF}> ${cuda} mqgnn_mpi mqgnn_results
  fmt::fmt ${CMAKE_DL_LIBS})
target_link_options(_core PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

add_dependencies(programs _core)

if(SKBUILD)
  install(TARGETS _core DESTINATION mqgnn COMPONENT wheel)
  install(TARGETS ${programs} DESTINATION mqgnn/bin COMPONENT wheel)
  install(TARGETS mqgnn_compute DESTINATION mqgnn/lib COMPONENT wheel)
  return()
endif()

set(site lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)
set(installed ${site}/mqgnn)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/../../..)
install(TARGETS _core DESTINATION ${installed})
install(DIRECTORY mqgnn/ DESTINATION ${installed} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY _mqgnn_command DESTINATION ${site} PATTERN __pycache__ EXCLUDE)
install(CODE "file(CREATE_LINK ../../../../bin \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${installed}/bin\" SYMBOLIC)")

file(GLOB members CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/mqgnn mqgnn/*.py mqgnn/geometric mqgnn/nn)
file(MAKE_DIRECTORY ${package})
foreach(member ${members})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/mqgnn/${member} ${package}/${member} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/_mqgnn_command ${package}/../_mqgnn_command SYMBOLIC)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
