mqgnn_library(model_server
  SOURCES access.cc answer_text.cc batcher.cc deployment.cc extension.cc given_edges.cc given_features.cc keeper.cc
          new_events.cc
          node_directory.cc query_queue.cc question.cc recommender.cc script.cc service.cc
  PUBLIC mqgnn_daemon mqgnn_embed mqgnn_explain)
mqgnn_texts(mqgnn_model_server kOpenApi openapi.json)

add_executable(mqgnn-serve-model main.cc)
target_link_libraries(mqgnn-serve-model PRIVATE mqgnn_model_server mqgnn_compute)
