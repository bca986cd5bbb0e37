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

# mqgnn_library(NAME [OBJECT] SOURCES file... [PUBLIC library...] [PRIVATE library...]) makes
# mqgnn_NAME. The code of an OBJECT library reaches only the programs that name it themselves.
function(mqgnn_library name)
  cmake_parse_arguments(ARG "OBJECT" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  set(kind STATIC)
  if(ARG_OBJECT)
    set(kind OBJECT)
  endif()
  add_library(mqgnn_${name} ${kind} ${ARG_SOURCES})
  if(ARG_OBJECT)
    set_target_properties(mqgnn_${name} PROPERTIES UNITY_BUILD OFF)
  endif()
  target_link_libraries(mqgnn_${name} PUBLIC mqgnn_settings ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()
