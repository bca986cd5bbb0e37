#!/usr/bin/env bash
# Servers and trainers in one allocation, with a rank for each task. The run folder must be on a
# file system that the job finds again after a requeue.
#
#   sbatch --nodes 4 --ntasks-per-node 2 --cpus-per-task 16 launch.sbatch DATASET RUN [OPTION OF train...]
#
# LAUNCH_OPTIONS may hold options of launch, such as "--interface ib0 --send-parts /tmp/dataset".
# MAX_RESTARTS is 2 unless it is set.
#
#SBATCH --job-name=mqgnn
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, the launcher has a checkpoint written, and stops.
#SBATCH --signal=B:TERM@120
set -euo pipefail

read -ra options <<<"${LAUNCH_OPTIONS:-}"
exec mqgnn launch --max-restarts "${MAX_RESTARTS:-2}" "${options[@]}" \
  train "${1:?name a dataset}" -o "${2:?name a run folder}" --resume "${@:3}"
