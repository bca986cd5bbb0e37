#!/usr/bin/env bash
# Trainers alone, for servers that are already up. MQGNN_KEY and MQGNN_SERVER_KEY name the keys.
#
#   sbatch --nodes 4 --ntasks-per-node 2 --cpus-per-task 16 train.sbatch SERVERS RUN [OPTION OF train...]
#
#SBATCH --job-name=mqgnn
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, the ranks write a checkpoint, and stop.
#SBATCH --signal=TERM@120
set -euo pipefail

exec srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  --kill-on-bad-exit \
  mqgnn train "${1:?name the servers}" -o "${2:?name a run folder}" --resume "${@:3}"
