#!/bin/bash
# Independent workers, which start whenever Slurm has room and share one output folder.
#
#   sbatch launch/slurm-array.sbatch --grid e5 --out /shared/runs/e5
#
# The arguments go to `cgjax launch`. Submit from a shell in which `python` has cgjax, or set PYTHON.
# Options before the script's name replace those below, as in `sbatch --array=0-31 --partition=gpu ...`.
#
#SBATCH --job-name=cgjax
# The workers must be numbered from 0, without gaps. Add %4 to run four at a time.
#SBATCH --array=0-7
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=24:00:00
# A preempted worker is queued again, and resumes.
#SBATCH --requeue
#SBATCH --open-mode=append
# Five minutes before the time limit, the worker is told to save a checkpoint and stop.
#SBATCH --signal=TERM@300
set -u

# To submit a part of the array again (--array=2,5), set SHARDS to the size of the whole.
shard="$SLURM_ARRAY_TASK_ID/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}"
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${PYTHON:-python}" -u -m cgjax.launch "$@" --shard "$shard"
status=$?

# 143 is a stop on SIGTERM. After scancel this script has been ended too, so it does not get here.
if [ "$status" -eq 143 ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
