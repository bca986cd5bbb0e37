mqgnn_library(server
  SOURCES connections.cc request_handler.cc scheduler.cc server.cc versions.cc
  PUBLIC mqgnn_kernels mqgnn_rpc)

add_executable(mqgnn-serve http_status.cc main.cc metrics.cc reloader.cc serve_options.cc)
target_compile_options(mqgnn-serve PRIVATE ${MQGNN_COLD_CODE})
target_link_libraries(mqgnn-serve PRIVATE mqgnn_daemon mqgnn_server)
