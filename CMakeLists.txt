cmake_minimum_required(VERSION 3.25.2)
project(mqgnn VERSION 0.2.0 LANGUAGES C CXX)

option(BUILD_TESTING "Define the tests" ON)
option(MQGNN_CUDA "Build for NVIDIA GPUs too, with CUDA and NCCL" OFF)
option(MQGNN_FUZZ "Build for libFuzzer, with checksums ignored; never for real use" OFF)
set(MQGNN_TORCH_WHEEL "" CACHE PATH "The torch folder of a PyTorch wheel for CUDA, to use as LibTorch")
set(MQGNN_SANITIZE "" CACHE STRING "Sanitizers, as given to -fsanitize=")

if(SKBUILD)
  set(pip_hint "mqgnn's compiler and libraries must be installed before pip builds it. In a clone, \
run `scripts/build --cpu`, and then pip by way of `scripts/env`; see docs/python.md")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "g++ ${CMAKE_CXX_COMPILER_VERSION} has no <format>; set CXX to g++ 13 or later. "
                      "${pip_hint}")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# A library's files are compiled together, so that their headers and templates are compiled once.
option(CMAKE_UNITY_BUILD "Compile several files at once" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)  # So that ccache serves every checkout.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)  # A rank that ssh starts has no LD_LIBRARY_PATH.
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)  # For libraries that move with the tree.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)
include(cmake/texts.cmake)
include(cmake/targets.cmake)

add_subdirectory(common)
add_subdirectory(trainer)
add_subdirectory(proto)
add_subdirectory(partition)
add_subdirectory(graph_server)
add_subdirectory(model_server)
add_subdirectory(launcher)
add_subdirectory(reader)
set(programs mqgnn mqgnn-parquet mqgnn-partition mqgnn-serve mqgnn-serve-model mqgnn-train)
add_custom_target(programs DEPENDS ${programs} mqgnn_reader)
include(cmake/install.cmake)

if(nanobind_FOUND)
  add_subdirectory(python)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
