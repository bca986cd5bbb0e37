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

# The trainer and the GPU check as they are, but for what they are linked to.
set(emulated mqgnn_emulated_cuda mqgnn_emulated_torch_stream mqgnn_runner)
add_executable(emulated_train ${PROJECT_SOURCE_DIR}/trainer/commands/main.cc)
target_link_libraries(emulated_train PRIVATE mqgnn_commands ${emulated})
add_executable(emulated_gpu_check)
target_link_libraries(emulated_gpu_check PRIVATE mqgnn_gpu_check ${emulated})
