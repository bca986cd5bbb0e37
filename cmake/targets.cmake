if(MQGNN_SANITIZE)
  add_compile_options(-fsanitize=${MQGNN_SANITIZE} -fno-sanitize-recover=all -O1 -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${MQGNN_SANITIZE})
endif()
if(MQGNN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()
add_link_options(LINKER:--as-needed)

# What all of our own code is compiled with.
add_library(mqgnn_settings INTERFACE)
target_include_directories(mqgnn_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(mqgnn_settings INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers>)
target_link_libraries(mqgnn_settings INTERFACE Threads::Threads)

# The standard headers that most files need, parsed once for all libraries. A file whose flags differ
# too much reads them as text.
file(CONFIGURE OUTPUT standard_headers.cxx CONTENT "")
add_library(mqgnn_standard_headers OBJECT ${PROJECT_BINARY_DIR}/standard_headers.cxx)
target_link_libraries(mqgnn_standard_headers PRIVATE mqgnn_settings)
target_precompile_headers(mqgnn_standard_headers PRIVATE
  <algorithm> <chrono> <cmath> <condition_variable> <deque> <filesystem> <format> <functional>
  <future> <map> <memory> <numeric> <optional> <ranges> <set> <span> <string> <thread> <vector>)
set(CMAKE_PCH_WARN_INVALID OFF)

# For code that does no heavy work, such as options and reports. It compiles in 60% of the time.
set(MQGNN_COLD_CODE $<$<CONFIG:Release>:-O1>)

# mqgnn_library(NAME [OBJECT] [COLD] SOURCES file... [PUBLIC library...] [PRIVATE library...]) makes
# mqgnn_NAME. The code of an OBJECT library reaches only the programs that name it themselves.
function(mqgnn_library name)
  cmake_parse_arguments(ARG "COLD;OBJECT" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  set(kind STATIC)
  if(ARG_OBJECT)
    set(kind OBJECT)
  endif()
  add_library(mqgnn_${name} ${kind} ${ARG_SOURCES})
  if(ARG_COLD)
    target_compile_options(mqgnn_${name} PRIVATE ${MQGNN_COLD_CODE})
  endif()
  target_precompile_headers(mqgnn_${name} REUSE_FROM mqgnn_standard_headers)
  target_link_libraries(mqgnn_${name} PUBLIC mqgnn_settings ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()
