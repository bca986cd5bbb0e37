mqgnn_library(pipeline
  SOURCES pipeline/batch.cc pipeline/batch_plan.cc pipeline/depth_controller.cc pipeline/device_cache.cc
          pipeline/device_feed.cc pipeline/device_sampler.cc pipeline/device_slots.cc
          pipeline/favourite_rows.cc pipeline/fetch_plan.cc pipeline/footprint.cc pipeline/hot_rows.cc
          pipeline/loader.cc pipeline/queue_sizer.cc pipeline/row_source.cc pipeline/shares.cc
  PUBLIC mqgnn_comm mqgnn_kernels)

mqgnn_library(racom
  SOURCES racom/optimizer.cc racom/racom.cc racom/sync_controller.cc
  PUBLIC mqgnn_comm mqgnn_kernels)

file(GLOB model_kinds CONFIGURE_DEPENDS models/kinds/*.cc)
mqgnn_library(model_spec
  SOURCES models/layer.cc models/model_kinds.cc models/model_spec.cc ${model_kinds}
  PUBLIC mqgnn_kernels)

# These two are the only targets that see LibTorch. The second has three forms, as mqgnn_cuda has.
mqgnn_library(models
  SOURCES models/forward.cc models/runner.cc ops/layer_ops.cc ops/ops.cc ops/runtime.cc
  PUBLIC mqgnn_model_spec mqgnn_pipeline
  PRIVATE torch)
if(MQGNN_CUDA)
  mqgnn_library(torch_stream OBJECT SOURCES ops/torch_stream.cc PRIVATE torch CUDA::cudart)
else()
  mqgnn_library(torch_stream OBJECT SOURCES ops/no_torch_stream.cc)
endif()

mqgnn_library(table
  SOURCES table/disk_rows.cc table/executor.cc table/key_plan.cc table/links.cc table/row_store.cc
          table/table.cc
  PUBLIC mqgnn_comm mqgnn_kernels)

mqgnn_library(job SOURCES job/accelerator.cc job/caches.cc job/job.cc job/resources.cc PUBLIC mqgnn_pipeline)

mqgnn_library(tasks
  SOURCES tasks/baseline.cc tasks/labelled.cc tasks/links.cc run/curves.cc run/metrics.cc
          tasks/drawing.cc tasks/task.cc
  PUBLIC mqgnn_job mqgnn_model_spec)

mqgnn_library(exchange SOURCES exchange/crossing.cc exchange/owners.cc PUBLIC mqgnn_tasks)
mqgnn_library(mapping SOURCES strategies/full_batch/mapping.cc)
mqgnn_library(strategies
  SOURCES exchange/pass.cc exchange/pass_plan.cc strategies/strategies.cc
          strategies/data_parallel/data_parallel.cc strategies/data_parallel/device_sampling.cc
          strategies/full_batch/full_batch.cc strategies/full_batch/layout.cc
          strategies/full_batch/profile.cc strategies/split_parallel/split_loader.cc
          strategies/split_parallel/split_parallel.cc strategies/split_parallel/split_sampler.cc
  PUBLIC mqgnn_exchange mqgnn_mapping mqgnn_models)

mqgnn_library(walks
  SOURCES strategies/embedding/metapaths.cc strategies/embedding/node_inputs.cc
          strategies/embedding/similarity.cc strategies/embedding/spec.cc
          strategies/embedding/walk_graph.cc strategies/embedding/walk_plan.cc
  PUBLIC mqgnn_model_spec mqgnn_table)
mqgnn_library(encoder SOURCES strategies/embedding/encoder.cc PUBLIC mqgnn_models mqgnn_walks)

mqgnn_library(checks COLD
  SOURCES doctor/collective_checks.cc doctor/kernel_checks.cc doctor/memory_graph.cc
  PUBLIC mqgnn_pipeline)
mqgnn_library(training_checks COLD
  SOURCES doctor/embedding_checks.cc doctor/training_checks.cc
  PUBLIC mqgnn_checks mqgnn_encoder mqgnn_racom mqgnn_strategies)

if(MQGNN_CORE_ONLY)
  return()
endif()

mqgnn_library(report COLD
  SOURCES report/bottleneck.cc report/event_file.cc report/monitor.cc report/run_report.cc
          report/timeline.cc
  PUBLIC mqgnn_comm mqgnn_kernels
  PRIVATE absl::crc32c mqgnn_events_proto nlohmann_json::nlohmann_json)
mqgnn_embed(mqgnn_report kReportPage report/page.html kReportStyle report/page.css
            kReportCharts report/charts.js kReportScript report/page.js)

mqgnn_library(run COLD
  SOURCES run/checkpoint.cc run/checkpoint_folder.cc run/model_file.cc run/progress.cc
          run/resuming.cc run/run_folder.cc run/signal_watch.cc run/tensor_file.cc
  PUBLIC mqgnn_model_spec mqgnn_report
  PRIVATE nlohmann_json::nlohmann_json)

mqgnn_library(inference
  SOURCES inference/answers.cc inference/arrow_module.cc inference/known_links.cc inference/layerwise.cc
          inference/neighborhood.cc inference/node_selection.cc inference/outputs.cc
          inference/partial_layer.cc inference/prediction.cc inference/prediction_table.cc
          inference/questions.cc inference/ranking.cc inference/result_file.cc inference/row_file.cc
          inference/vector_results.cc inference/whole_layer.cc
  PUBLIC mqgnn_exchange mqgnn_models mqgnn_tables
  PRIVATE ${CMAKE_DL_LIBS})

add_library(mqgnn-parquet MODULE inference/parquet_file.cc)
set_target_properties(mqgnn-parquet PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(mqgnn-parquet PRIVATE mqgnn_arrow_table Parquet::parquet_shared)

# What the programs share with the Python package.
mqgnn_library(setup COLD
  SOURCES job/job_options.cc job/open_job.cc engine/step_meter.cc engine/summary.cc
          job/train_checks.cc job/train_options.cc job/table_settings.cc run/outcome.cc
  PUBLIC mqgnn_racom mqgnn_report mqgnn_rpc mqgnn_table mqgnn_tasks)

mqgnn_library(embedding
  SOURCES strategies/embedding/embed_options.cc strategies/embedding/embed_run.cc
          strategies/embedding/embed_start.cc strategies/embedding/embed_summary.cc
          strategies/embedding/embedding.cc strategies/embedding/embedding_file.cc
          strategies/embedding/learner.cc strategies/embedding/slots.cc
          strategies/embedding/passes.cc strategies/embedding/walk_batches.cc predict_vectors.cc
  PUBLIC mqgnn_encoder mqgnn_engine)

mqgnn_library(engine
  SOURCES engine/learned_rows.cc engine/run_claim.cc engine/starting_point.cc engine/training.cc
          inference/transfer.cc table/parameter_server.cc
  PUBLIC mqgnn_inference mqgnn_run mqgnn_setup)

mqgnn_library(commands OBJECT COLD
  SOURCES doctor_command.cc embed_command.cc main.cc predict_command.cc train_command.cc
  PUBLIC mqgnn_embedding mqgnn_mpi mqgnn_training_checks)

add_executable(mqgnn-train)
target_link_libraries(mqgnn-train PRIVATE mqgnn_commands mqgnn_cuda mqgnn_torch_stream)

set(service access.cc answer_text.cc batcher.cc deployment.cc given_features.cc keeper.cc
            new_node.cc node_directory.cc query_queue.cc question.cc service.cc)
list(TRANSFORM service PREPEND inference/service/)
mqgnn_library(service SOURCES ${service} PUBLIC mqgnn_daemon mqgnn_engine)
mqgnn_embed(mqgnn_service kOpenApi inference/service/openapi.json)

add_executable(mqgnn-serve-model serve_model_main.cc)
target_link_libraries(mqgnn-serve-model PRIVATE mqgnn_cuda mqgnn_embedding mqgnn_service mqgnn_torch_stream)
