mqgnn_library(partition
  SOURCES adjacency.cc dataset_writer.cc splits.cc synthetic_graph.cc
          methods/method.cc methods/metis_method.cc methods/rebalance.cc
          readers/node_table.cc readers/npy_input.cc readers/table.cc readers/table_input.cc
  PUBLIC mqgnn_store
  PRIVATE metis::metis)

add_executable(mqgnn-partition main.cc generate_command.cc partition_command.cc)
target_link_libraries(mqgnn-partition PRIVATE mqgnn_partition)
