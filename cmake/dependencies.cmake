# Everything is found, nothing downloaded: a cluster brings its own MPI and LibTorch.
set(MPI_CXX_SKIP_MPICXX ON)

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(CLI11 CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(cppzmq CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
# LibTorch warns if it cannot find its static profiler library, which we do not use.
set(kineto_LIBRARY torch)
find_package(Torch CONFIG REQUIRED)

# For libraries that ship no CMake package.
function(mqgnn_find_plain_library name header)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(${name}::${name} UNKNOWN IMPORTED)
  set_target_properties(${name}::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

mqgnn_find_plain_library(metis metis.h)
mqgnn_find_plain_library(xxhash xxhash.h)
