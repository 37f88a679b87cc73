#!/bin/bash
# An ensemble of filtered paths. Submit it again with more paths to add to its result.
#
#     sbatch jobs/ensemble.sbatch CASE [--set ensemble.paths=1000000] [FLAG...]
#
#SBATCH --job-name=fisherflow-ensemble
#SBATCH --ntasks=8
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

script=$(squeue -h -j "$SLURM_JOB_ID" -o %o | head -1)  # Slurm runs a copy of it.
source "${script%/*.sbatch*}/common.sh" || exit

run_and_requeue ensemble "$@"
