# Defines `torch`, and in a CUDA build `nccl::nccl`: the NCCL that LibTorch itself loads.
if(MQGNN_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(every_generation ON)
    set(CMAKE_CUDA_ARCHITECTURES 75)  # Until the compiler is known.
  endif()
  enable_language(CUDA)
  if(every_generation)
    # Code for 7.5 and for each later generation, which serves all of its GPUs. The newest is also
    # kept as PTX, which later GPUs compile as they load it.
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
    string(REGEX MATCHALL "sm_(75|[89]0|1[0-9]0)" known "${known}")
    list(SORT known COMPARE NATURAL)
    list(TRANSFORM known REPLACE "sm_(.*)" "\\1-real")
    string(REGEX REPLACE "-real$" "" CMAKE_CUDA_ARCHITECTURES "${known}")
  endif()
  find_package(CUDAToolkit REQUIRED)
endif()

if(MQGNN_TORCH_WHEEL)
  # The wheel's own CMake package wants the headers of every CUDA library, and we use none of them.
  set(lib ${MQGNN_TORCH_WHEEL}/lib)
  add_library(torch_without_cuda INTERFACE IMPORTED)
  target_link_libraries(torch_without_cuda INTERFACE ${lib}/libtorch_cpu.so ${lib}/libc10.so)
  add_library(torch INTERFACE IMPORTED)
  target_include_directories(torch INTERFACE
    ${MQGNN_TORCH_WHEEL}/include ${MQGNN_TORCH_WHEEL}/include/torch/csrc/api/include)
  # Nothing of libtorch_cuda is called by name: it registers its operations as it is loaded.
  target_link_libraries(torch INTERFACE
    torch_without_cuda ${lib}/libc10_cuda.so
    "-Wl,--push-state,--no-as-needed,${lib}/libtorch_cuda.so,--pop-state")
  target_link_options(torch INTERFACE LINKER:--allow-shlib-undefined)
  set(nccl_home ${MQGNN_TORCH_WHEEL}/../nvidia/nccl)
else()
  # LibTorch's package adds flags for architectures of its own choice, and looks for a GPU unless it
  # is given a list. It also warns if it cannot find its static profiler library, which we do not use.
  block()
    set(TORCH_CUDA_ARCH_LIST 8.0)
    set(kineto_LIBRARY torch)
    set(CUDA_NVRTC_SHORTHASH unused)
    unset(CMAKE_CUDA_ARCHITECTURES)
    find_package(Torch CONFIG REQUIRED)
  endblock()
endif()

if(MQGNN_CUDA)
  mqgnn_find_plain_library(nccl nccl.h NAMES libnccl.so.2 HINTS ${nccl_home})
endif()
