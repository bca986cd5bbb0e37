# Everything is found, nothing downloaded: a cluster brings its own MPI, NCCL and LibTorch.

# For libraries that ship no CMake package.
function(mqgnn_find_plain_library name header)
  cmake_parse_arguments(ARG "" "" "NAMES;HINTS" ${ARGN})
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${ARG_HINTS} PATH_SUFFIXES include REQUIRED)
  find_library(${name}_LIBRARY NAMES ${ARG_NAMES} ${name} HINTS ${ARG_HINTS} PATH_SUFFIXES lib REQUIRED)
  add_library(${name}::${name} UNKNOWN IMPORTED)
  set_target_properties(${name}::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
if(NOT SKBUILD)  # The Python package works with whichever PyTorch its user has.
  include(cmake/torch.cmake)
endif()
if(MQGNN_CORE_ONLY)
  return()
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(CLI11 CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(cppzmq CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
mqgnn_find_plain_library(metis metis.h)
mqgnn_find_plain_library(xxhash xxhash.h)
mqgnn_find_plain_library(sodium sodium.h)
find_package(ZLIB REQUIRED)
mqgnn_find_plain_library(zip zip.h)
find_package(Arrow CONFIG REQUIRED)
find_package(Parquet CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
mqgnn_find_plain_library(curl curl/curl.h)
mqgnn_find_plain_library(iconv iconv.h)
find_package(httplib CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)

# The Python package is built wherever nanobind is found.
if(NOT MQGNN_SANITIZE AND NOT MQGNN_CUDA)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(SKBUILD OR (Python_FOUND AND nanobind_ROOT))
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
    find_package(nanobind CONFIG REQUIRED)
  endif()
endif()
