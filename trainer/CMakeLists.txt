# A library for each folder. What calls LibTorch, and what the Python package or the tests without it
# must therefore leave out, has a folder and a library of its own.
mqgnn_library(job COLD
  SOURCES job/accelerator.cc job/job.cc job/job_options.cc job/memory_budget.cc job/open_job.cc
          job/resources.cc job/shares.cc
  PUBLIC mqgnn_comm mqgnn_kernels mqgnn_rpc)

mqgnn_library(data
  SOURCES data/batch.cc data/batch_buffers.cc data/batch_plan.cc data/caches/caches.cc
          data/caches/device_cache.cc data/caches/favourite_rows.cc data/caches/hot_rows.cc
          data/device_edges.cc data/device_feed.cc data/examples.cc data/fetch_plan.cc data/footprint.cc
          data/loader.cc data/options.cc data/queues/depth_controller.cc data/queues/queue_sizer.cc
          data/row_source.cc data/tasks/edge_encoder.cc data/tasks/edges.cc data/tasks/labelled.cc data/tasks/links.cc
          data/tasks/link_types.cc data/tasks/listed.cc data/tasks/node_list.cc data/tasks/trends.cc
  PUBLIC mqgnn_job mqgnn_tables)

file(GLOB model_kinds CONFIGURE_DEPENDS model/kinds/*.cc)
mqgnn_library(model
  SOURCES model/baseline.cc model/curves.cc model/drawing.cc model/fitting.cc model/fusion.cc model/history.cc
          model/judged_task.cc model/layer.cc
          model/layer_relations.cc model/metrics.cc model/model_kinds.cc model/model_spec.cc
          model/options.cc model/sparse_input.cc model/task.cc model/task_metric.cc ${model_kinds}
  PUBLIC mqgnn_data)

# These are the only targets that see LibTorch. The stream has three forms, as mqgnn_cuda has.
mqgnn_library(runner OBJECT
  SOURCES model/runner/forward.cc model/runner/input_encoder.cc model/runner/layer_ops.cc
          model/runner/link_head.cc model/runner/ops.cc model/runner/runner.cc model/runner/runtime.cc
          model/runner/slopes.cc
  PUBLIC mqgnn_model
  PRIVATE torch)
mqgnn_library(no_torch_stream OBJECT SOURCES model/runner/no_torch_stream.cc)
if(MQGNN_CUDA)
  mqgnn_library(torch_stream OBJECT SOURCES model/runner/torch_stream.cc PRIVATE torch CUDA::cudart_static)
endif()

mqgnn_library(parallel
  SOURCES parallel/exchange/crossing.cc parallel/exchange/mapping.cc parallel/exchange/owners.cc
          parallel/options.cc parallel/racom/optimizer.cc parallel/racom/racom.cc
          parallel/racom/sync_controller.cc parallel/table/disk_rows.cc parallel/table/executor.cc
          parallel/table/key_plan.cc parallel/table/learned_rows.cc parallel/table/links.cc
          parallel/table/parameter_server.cc parallel/table/row_store.cc parallel/table/table.cc
          parallel/table/table_settings.cc
  PUBLIC mqgnn_model)

set(strategies data/data_parallel.cc full/full_batch.cc full/layout.cc
               full/profile.cc split/split_loader.cc split/split_parallel.cc
               step_plan.cc step_runner.cc)
list(TRANSFORM strategies PREPEND parallel/strategies/)
mqgnn_library(strategies SOURCES ${strategies} PUBLIC mqgnn_parallel)

mqgnn_library(embed
  SOURCES embed/embed_options.cc embed/embed_run.cc embed/embed_start.cc embed/embedding.cc
          embed/embedding_file.cc embed/encoder.cc embed/learner.cc embed/metapaths.cc
          embed/node_inputs.cc embed/passes.cc embed/predict_vectors.cc embed/similarity.cc
          embed/slots.cc embed/spec.cc embed/walk_batches.cc embed/walk_graph.cc embed/walk_plan.cc
  PUBLIC mqgnn_infer mqgnn_strategies)

mqgnn_library(checks COLD
  SOURCES commands/checks/collective_checks.cc commands/checks/kernel_checks.cc
          commands/checks/memory_graph.cc commands/checks/sampling_checks.cc
  PUBLIC mqgnn_data)

mqgnn_library(commands COLD
  SOURCES commands/doctor_command.cc commands/embedding_checks.cc commands/evaluate_command.cc
          commands/evaluation.cc commands/explain_command.cc
          commands/held_out.cc commands/predict_command.cc commands/run_commands.cc
          commands/starting_point.cc
          commands/training.cc commands/training_checks.cc
  PUBLIC mqgnn_checks mqgnn_embed mqgnn_explain mqgnn_mpi)

mqgnn_library(run COLD
  SOURCES run/checkpoint.cc run/checkpoint_folder.cc run/link_defaults.cc run/model_file.cc run/outcome.cc
          run/report/bottleneck.cc run/report/event_file.cc run/report/page.cc
          run/report/run_report.cc run/report/timeline.cc run/run_claim.cc
          run/run_folder.cc run/scripted_model.cc run/signal_watch.cc run/step_meter.cc run/run_options.cc run/run_state.cc run/tensor_file.cc
          run/training_run.cc run/train_options.cc
  PUBLIC mqgnn_parallel
  PRIVATE absl::crc32c mqgnn_events_proto)
mqgnn_texts(mqgnn_run kReportPage run/report/page.html kReportStyle run/report/page.css
            kReportCharts run/report/charts.js kModelScript run/report/model.js
            kReportScript run/report/page.js kExplanationScript run/report/explanation.js)

mqgnn_library(results
  SOURCES infer/results/prediction.cc infer/results/prediction_table.cc infer/results/replacing.cc
          infer/results/result_file.cc
  PUBLIC mqgnn_run)

mqgnn_library(infer
  SOURCES infer/answers.cc infer/communities.cc infer/device_layers.cc
          infer/filtered_ranking.cc infer/in_time.cc infer/known_links.cc
          infer/layer_store.cc infer/layerwise.cc infer/link_ranking.cc infer/listed_pairs.cc infer/matching.cc
          infer/neighborhood.cc infer/node_vectors.cc infer/outputs.cc infer/partial_layer.cc
          infer/questions.cc infer/ranking.cc infer/transfer.cc infer/vector_results.cc
          infer/shared_layers.cc infer/stretches.cc infer/target_index.cc infer/validation.cc
  PUBLIC mqgnn_results
  PRIVATE faiss::faiss)

mqgnn_library(explain
  SOURCES explain/details.cc explain/edge_effects.cc explain/effects.cc explain/explanation.cc
          explain/importance.cc explain/node_effects.cc explain/score_sheet.cc
          explain/surroundings.cc
  PUBLIC mqgnn_infer)

add_library(mqgnn-parquet MODULE infer/results/parquet_file.cc)
set_target_properties(mqgnn-parquet PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(mqgnn-parquet PRIVATE mqgnn_arrow_table Parquet::parquet_shared)

# All that calls LibTorch or CUDA is one small library, so that the wheel can have one for each
# PyTorch. It takes the rest of our code from the program, which must export that.
function(mqgnn_compute_library name)
  list(TRANSFORM ARGN REPLACE .+ $<TARGET_OBJECTS:mqgnn_\\0> OUTPUT_VARIABLE objects)
  add_library(${name} SHARED $<TARGET_OBJECTS:mqgnn_runner> ${objects})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME mqgnn_compute LINKER_LANGUAGE CXX)
  target_link_libraries(${name} INTERFACE mqgnn_model)
  target_link_options(${name} INTERFACE LINKER:--allow-shlib-undefined LINKER:--export-dynamic)
endfunction()
if(MQGNN_CUDA)
  mqgnn_compute_library(mqgnn_compute cuda torch_stream)
  target_link_libraries(mqgnn_compute PRIVATE CUDA::cudart_static nccl::nccl)
else()
  mqgnn_compute_library(mqgnn_compute no_cuda no_torch_stream)
endif()
target_link_libraries(mqgnn_compute PRIVATE torch)
if(MQGNN_TORCH_WHEEL)  # For the same version of PyTorch without CUDA.
  mqgnn_compute_library(mqgnn_compute_cpu no_cuda no_torch_stream)
  set_target_properties(mqgnn_compute_cpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY cpu EXCLUDE_FROM_ALL ON)
  target_link_libraries(mqgnn_compute_cpu PRIVATE torch_without_cuda)
endif()

add_executable(mqgnn-train commands/main.cc)
target_link_libraries(mqgnn-train PRIVATE mqgnn_commands mqgnn_compute)
