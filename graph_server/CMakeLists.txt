mqgnn_library(server SOURCES request_handler.cc server.cc PUBLIC mqgnn_kernels mqgnn_rpc)

add_executable(mqgnn-serve main.cc)
target_link_libraries(mqgnn-serve PRIVATE mqgnn_server)
