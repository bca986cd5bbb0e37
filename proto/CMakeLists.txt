foreach(name events manifest rpc)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb)
  add_custom_command(
    OUTPUT ${generated}.cc ${generated}.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}
            proto/${name}.proto
    DEPENDS ${name}.proto)
  add_library(mqgnn_${name}_proto STATIC ${generated}.cc)
  target_include_directories(mqgnn_${name}_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
  target_link_libraries(mqgnn_${name}_proto PUBLIC protobuf::libprotobuf)
endforeach()
target_compile_options(mqgnn_manifest_proto PRIVATE ${MQGNN_COLD_CODE})
