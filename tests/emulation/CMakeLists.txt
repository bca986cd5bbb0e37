# Our own CUDA and NCCL sources, compiled as C++ against the emulation.
set(kernels ${MQGNN_CUDA_SOURCES})
list(FILTER kernels INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
mqgnn_library(emulated_cuda OBJECT
  SOURCES ${MQGNN_CUDA_SOURCES} devices.cc grid.cc memory.cc nccl.cc streams.cc
  PUBLIC mqgnn_comm)
target_include_directories(mqgnn_emulated_cuda BEFORE PRIVATE include)
# In a unity build, g++ takes each source for a header, and objects to its private types.
target_compile_options(mqgnn_emulated_cuda PRIVATE -Wno-subobject-linkage -Wno-unknown-pragmas)
# The thread sanitizer cannot follow our fibers.
set_property(SOURCE ${kernels} grid.cc PROPERTY COMPILE_OPTIONS -fno-sanitize=thread)

mqgnn_library(emulated_torch_stream OBJECT SOURCES torch_stream.cc PRIVATE torch)

# The programs as they are, but for what they are linked to. report.cc counts three calls of theirs.
mqgnn_library(emulation_report OBJECT SOURCES report.cc PUBLIC mqgnn_kernels nlohmann_json::nlohmann_json)
target_link_options(mqgnn_emulation_report INTERFACE
  LINKER:--wrap=_ZN5mqgnn8RunChainERKNS_5ChainEPfPSt6vectorINS_8KeptStepESaIS5_EE
  LINKER:--wrap=_ZN5mqgnn13SparseProductERKNS_12SparseMatrixENS_8RowsViewEPfNS_6OutputEl
  LINKER:--wrap=_ZNK5mqgnn9DistGraph6SampleESt4spanIKNS_6NodeIdELm18446744073709551615EERKNS_13SampleOptionsE)
set(emulated mqgnn_emulated_cuda mqgnn_emulated_torch_stream mqgnn_emulation_report mqgnn_runner)
add_executable(emulated_train ${PROJECT_SOURCE_DIR}/trainer/commands/main.cc)
target_link_libraries(emulated_train PRIVATE mqgnn_commands ${emulated})
add_executable(emulated_serve_model $<TARGET_OBJECTS:mqgnn-serve-model>)
target_link_libraries(emulated_serve_model PRIVATE mqgnn_model_server ${emulated})

if(TARGET _core)
  add_library(emulated_core MODULE $<TARGET_OBJECTS:_core> $<TARGET_OBJECTS:mqgnn_own_log>)
  get_target_property(libraries _core LINK_LIBRARIES)
  list(FILTER libraries EXCLUDE REGEX "^mqgnn_((no_)?cuda|nccl_loader)$")
  target_link_libraries(emulated_core PRIVATE ${libraries} mqgnn_emulated_cuda)
  target_link_options(emulated_core PRIVATE $<TARGET_PROPERTY:_core,LINK_OPTIONS>)
  set_target_properties(emulated_core PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
