mqgnn_library(partition
  SOURCES adjacency.cc dataset_writer.cc edge_sorter.cc phase.cc spool.cc synthetic_graph.cc
          workspace.cc
          methods/annealing.cc methods/level.cc methods/method.cc methods/metis_method.cc methods/presample.cc
          methods/propagation.cc methods/rebalance.cc methods/stream_method.cc
  PUBLIC mqgnn_store
  PRIVATE metis::metis)

mqgnn_library(readers
  SOURCES readers/archive.cc readers/arrow_table.cc methods/assignment_file.cc
          readers/categories.cc readers/cells.cc readers/dataset_input.cc readers/edge_arrays.cc
          readers/edge_list.cc readers/edge_table.cc readers/id_index.cc readers/input_array.cc
          readers/input_files.cc readers/matrix_market.cc readers/metis_graph.cc
          readers/node_files.cc readers/node_set.cc readers/node_table.cc readers/node_values.cc
          readers/number_columns.cc readers/pglbox_nodes.cc readers/read_graph.cc readers/scipy_matrix.cc
          readers/sparse_features.cc readers/sparse_input.cc readers/split_files.cc
          readers/table.cc readers/text_blocks.cc readers/text_layout.cc readers/text_table.cc
          readers/zip_file.cc
  PUBLIC mqgnn_partition
  PRIVATE Arrow::arrow_shared nlohmann_json::nlohmann_json Parquet::parquet_shared zip::zip)

mqgnn_library(layouts COLD
  SOURCES layouts/dgl_folder.cc layouts/layouts.cc layouts/named_files.cc layouts/ogb_folder.cc
          layouts/pglbox_folder.cc layouts/schema.cc
  PUBLIC mqgnn_readers
  PRIVATE tomlplusplus::tomlplusplus yaml-cpp::yaml-cpp)

mqgnn_library(prepare
  SOURCES prepare/feature_rows.cc prepare/features.cc prepare/labels.cc prepare/links.cc
          prepare/named_columns.cc prepare/prepare.cc prepare/recipe.cc prepare/splits.cc prepare/text_columns.cc
  PUBLIC mqgnn_readers
  PRIVATE nlohmann_json::nlohmann_json)

add_executable(mqgnn-partition
  main.cc download_command.cc download/transfer.cc download/unpack.cc generate_command.cc
  partition_command.cc partition_job.cc)
target_compile_options(mqgnn-partition PRIVATE ${MQGNN_COLD_CODE})
target_link_libraries(mqgnn-partition PRIVATE mqgnn_layouts mqgnn_prepare curl::curl sodium::sodium)
