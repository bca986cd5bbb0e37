# The one library that is installed. It shows only its header's class.
add_library(mqgnn_reader SHARED graph_reader.cc)
target_link_libraries(mqgnn_reader PRIVATE mqgnn_rpc)
target_link_options(mqgnn_reader PRIVATE LINKER:--exclude-libs,ALL)
# It finds its own libraries as it is loaded, where a user's linker may not look.
target_link_options(mqgnn_reader INTERFACE LINKER:--allow-shlib-undefined)
target_sources(mqgnn_reader PUBLIC FILE_SET HEADERS FILES mqgnn/graph_reader.h)
target_compile_features(mqgnn_reader INTERFACE cxx_std_11)
set_target_properties(mqgnn_reader PROPERTIES
  EXPORT_NAME reader SOVERSION 1 CXX_VISIBILITY_PRESET hidden)
