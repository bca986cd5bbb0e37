add_executable(mqgnn main.cc info_command.cc launch_command.cc process.cc)
target_link_libraries(mqgnn PRIVATE mqgnn_rpc)
