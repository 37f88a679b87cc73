#!/bin/bash
# A study: the grid is shared among the ranks, and each member of the family goes to one.
#
#     sbatch jobs/study.sbatch CASE [FLAG...]
#
#SBATCH --job-name=fisherflow-study
#SBATCH --ntasks=4
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

script=$(squeue -h -j "$SLURM_JOB_ID" -o %o | head -1)  # Slurm runs a copy of it.
source "${script%/*.sbatch*}/common.sh" || exit

run_and_requeue study "$@"
