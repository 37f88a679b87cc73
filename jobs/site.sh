# Your site's settings. Every script in this folder reads them, and only this file needs editing.
# shellcheck shell=bash

# Where jobs go. Slurm needs these before a job starts, so they take effect through ./submit.
# export SBATCH_ACCOUNT=my-project
# export SBATCH_PARTITION=compute

# What the program needs in order to run.
# module load gcc openmpi hdf5 petsc

# The program. If unset: the build or installation that this folder is part of, or else the PATH.
# FISHERFLOW=/path/to/fisherflow

# What starts the ranks; "-n RANKS" is added. Many sites prefer "srun --mpi=pmix".
: "${FISHERFLOW_LAUNCHER:=mpirun}"

# A job that has requeued itself this often gives up. Its checkpoint stays.
: "${FISHERFLOW_MOST_REQUEUES:=100}"
