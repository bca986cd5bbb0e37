mqgnn_library(hosts COLD SOURCES hosts.cc PUBLIC mqgnn_base)

add_executable(mqgnn
  agent_command.cc completion_command.cc fetch_command.cc host_report.cc info_command.cc keygen_command.cc
  launch_command.cc launch_options.cc main.cc process.cc server_group.cc server_plan.cc starter.cc
  survey.cc)
mqgnn_texts(mqgnn kCompletion completion.bash)
target_compile_options(mqgnn PRIVATE ${MQGNN_COLD_CODE})
target_link_libraries(mqgnn PRIVATE mqgnn_hosts mqgnn_rpc)
