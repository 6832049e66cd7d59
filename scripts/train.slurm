#!/bin/bash
# Train on every GPU of several nodes, with one process for each GPU:
#
#   sbatch scripts/train.slurm experiments.runway_quad --data DATA --out RUN --minutes 600
#
# Submit it from an environment in which jaxdet is installed. Every node must see DATA and RUN.
# Submitting the same command again resumes. Not yet tried on a real cluster.

#SBATCH --job-name=jaxdet
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=12:00:00
# Two minutes before the time limit, every process gets SIGTERM and the run saves a checkpoint.
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail

exec srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" python -m "${@:?give a recipe and its options}"
