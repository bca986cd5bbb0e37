mqgnn_library(pipeline
  SOURCES pipeline/batch_plan.cc pipeline/depth_controller.cc pipeline/hot_rows.cc
          pipeline/input_rows.cc pipeline/pipeline.cc pipeline/shares.cc pipeline/stages.cc
  PUBLIC mqgnn_comm mqgnn_kernels)

mqgnn_library(racom
  SOURCES racom/optimizer.cc racom/racom.cc racom/sync_controller.cc
  PUBLIC mqgnn_comm)
# Vectorised, but without fused multiply-adds: replicas on different processors keep the same bits.
set_property(SOURCE racom/optimizer.cc PROPERTY COMPILE_OPTIONS -fno-math-errno -fno-trapping-math
             -ffp-contract=off)

mqgnn_library(model_spec SOURCES models/model_spec.cc PUBLIC mqgnn_kernels)

mqgnn_library(run
  SOURCES run/model_file.cc run/progress.cc run/run_folder.cc
  PUBLIC mqgnn_model_spec
  PRIVATE nlohmann_json::nlohmann_json)

# The only target that sees LibTorch.
mqgnn_library(models
  SOURCES models/model.cc ops/ops.cc ops/runtime.cc
  PUBLIC mqgnn_model_spec mqgnn_pipeline
  PRIVATE torch)

mqgnn_library(inference
  SOURCES inference/layerwise.cc inference/node_selection.cc inference/prediction_table.cc
  PUBLIC mqgnn_comm mqgnn_models)

mqgnn_library(engine
  SOURCES engine/evaluation.cc engine/job.cc engine/job_options.cc engine/resources.cc
          engine/summary.cc engine/train_options.cc engine/training.cc
  PUBLIC mqgnn_inference mqgnn_racom mqgnn_rpc mqgnn_run)

mqgnn_library(data_parallel SOURCES strategies/data_parallel/data_parallel.cc PUBLIC mqgnn_engine)

add_executable(mqgnn-train main.cc predict_command.cc train_command.cc)
target_link_libraries(mqgnn-train PRIVATE mqgnn_data_parallel mqgnn_mpi)
