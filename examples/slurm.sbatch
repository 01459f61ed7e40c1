#!/bin/bash
# Trains under Slurm, and goes on after a pre-emption or the time limit. `launch` must be on the PATH.
#
#   sbatch examples/slurm.sbatch run.toml [--set KEY=VALUE]...
#
#SBATCH --job-name=millrace
#SBATCH --nodes=2
#SBATCH --gpus-per-node=8
#SBATCH --time=04:00:00
#
# Each node's `launch` starts a rank for every GPU, and shares out the cores and the memory itself.
# --exclusive brings all the cores, but only --mem=0 all the memory.
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#
# The warning before the time limit has to outlast run.grace_seconds.
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append

INTERRUPTED=75

# That warning reaches only `launch`. A TERM for this shell means that Slurm is ending the job, and has
# decided for itself whether to queue it again.
ended_by_slurm=false
trap 'ended_by_slurm=true' TERM

# `launch` restarts a stage that the kernel kills for memory. Slurm must not end the step over that, and srun
# then exits 1 however the run ends, so node 0, which is this machine, leaves its exit status in a file.
export SLURM_OOM_KILL_STEP=0
exit_file=$(mktemp)
trap 'rm -f "$exit_file"' EXIT

srun --cpu-bind=none --kill-on-bad-exit=0 launch "$@" --exit-file "$exit_file"
code=$?
[[ -s $exit_file ]] && code=$(<"$exit_file")

if ((code == INTERRUPTED)) && ! $ended_by_slurm; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$code"
