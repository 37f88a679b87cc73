#!/bin/bash
# A large solve, as in three dimensions. "fisherflow check CASE" says how much memory it needs.
#
#     sbatch jobs/solve.sbatch CASE [FLAG...]
#
#SBATCH --job-name=fisherflow-solve
#SBATCH --ntasks=8
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

script=$(squeue -h -j "$SLURM_JOB_ID" -o %o | head -1)  # Slurm runs a copy of it.
source "${script%/*.sbatch*}/common.sh" || exit

run_and_requeue solve "$@"
