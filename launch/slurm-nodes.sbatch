#!/bin/bash
# One allocation of several nodes, joined through jax.distributed. Each node's process drives all its GPUs.
#
#   sbatch launch/slurm-nodes.sbatch --grid e5 --out /shared/runs/e5
#
# The arguments go to `cgjax launch`. Submit from a shell in which `python` has cgjax, or set PYTHON.
# Options before the script's name replace those below, as in `sbatch --nodes=4 --partition=gpu ...`.
#
#SBATCH --job-name=cgjax
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=16
#SBATCH --mem=128G
#SBATCH --time=24:00:00
# If a node fails, the others go on and take its work.
#SBATCH --no-kill
# A preempted job is queued again, and resumes.
#SBATCH --requeue
#SBATCH --open-mode=append
# Five minutes before the time limit, every process is told to save a checkpoint and stop.
#SBATCH --signal=TERM@300
set -u

# The first node coordinates. Set COORDINATOR_HOST if the others reach it by another name.
host="${COORDINATOR_HOST:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}"
coordinator="$host:$((20000 + SLURM_JOB_ID % 10000))"

# shellcheck disable=SC2016  # Each process expands its own SLURM_PROCID.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --no-kill \
    bash -c 'exec "$@" --shard "$SLURM_PROCID/$SLURM_NTASKS"' cgjax \
    "${PYTHON:-python}" -u -m cgjax.launch "$@" --coordinator "$coordinator"
status=$?

# 143 is a stop on SIGTERM. After scancel this script has been ended too, so it does not get here.
if [ "$status" -eq 143 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
