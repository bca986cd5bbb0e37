mqgnn_library(partition
  SOURCES adjacency.cc content_digest.cc dataset_writer.cc edge_order.cc edge_sorter.cc
          synthetic_graph.cc methods/annealing.cc methods/level.cc methods/method.cc
          methods/metis_method.cc methods/presample.cc
          methods/propagation.cc methods/rebalance.cc methods/stream_method.cc
  PUBLIC mqgnn_store mqgnn_tables
  PRIVATE metis::metis)

mqgnn_library(readers
  SOURCES methods/assignment_file.cc methods/earlier_parts.cc
          readers/archive.cc readers/categories.cc readers/date_columns.cc readers/edge_cells.cc
          readers/dataset_input.cc readers/edge_arrays.cc readers/edge_columns.cc
          readers/edge_list.cc readers/edge_table.cc readers/headings.cc readers/id_index.cc
          readers/id_rules.cc readers/input_array.cc readers/matrix_market.cc readers/metis_graph.cc
          readers/node_columns.cc readers/node_files.cc readers/node_set.cc readers/node_table.cc
          readers/node_values.cc readers/number_columns.cc readers/pglbox_nodes.cc
          readers/ogb_links.cc readers/pickle.cc readers/torch_archive.cc
          readers/read_graph.cc readers/references.cc readers/scipy_matrix.cc readers/side_table.cc
          readers/sparse_features.cc readers/sparse_input.cc readers/split_columns.cc
          readers/split_files.cc readers/time_list.cc readers/zip_file.cc
  PUBLIC mqgnn_partition
  PRIVATE nlohmann_json::nlohmann_json zip::zip)

mqgnn_library(layouts COLD
  SOURCES layouts/dgl_folder.cc layouts/layouts.cc layouts/named_files.cc layouts/ogb_folder.cc
          layouts/pglbox_folder.cc layouts/schema.cc
  PUBLIC mqgnn_readers
  PRIVATE tomlplusplus::tomlplusplus yaml-cpp::yaml-cpp)

mqgnn_library(draft
  SOURCES draft/keys.cc draft/profile.cc draft/roles.cc
  PUBLIC mqgnn_readers)

mqgnn_library(prepare
  SOURCES prepare/edge_examples.cc prepare/edge_fields.cc prepare/edge_rows.cc
          prepare/feature_rows.cc prepare/features.cc
          prepare/label_leaks.cc prepare/labels.cc prepare/links.cc
          prepare/named_columns.cc prepare/prepare.cc prepare/recipe.cc prepare/splits.cc
          prepare/stored_files.cc prepare/text_columns.cc prepare/timeline.cc
  PUBLIC mqgnn_readers
  PRIVATE nlohmann_json::nlohmann_json)

add_executable(mqgnn-partition
  main.cc download_command.cc download/transfer.cc download/unpack.cc generate_command.cc
  partition_command.cc partition_job.cc partition_options.cc schema_command.cc)
target_compile_options(mqgnn-partition PRIVATE ${MQGNN_COLD_CODE})
target_link_libraries(mqgnn-partition PRIVATE
  mqgnn_draft mqgnn_layouts mqgnn_prepare curl::curl sodium::sodium)
# The module for Arrow then shares its log and its progress line.
set_target_properties(mqgnn-partition PROPERTIES ENABLE_EXPORTS ON)
