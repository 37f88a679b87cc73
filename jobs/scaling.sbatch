#!/bin/bash
# Measures strong and weak scaling on 1, 2, 4, ... of the job's tasks, and writes scaling.csv.
# The runs on one rank have POINTS^3 nodes, or PATHS paths. Ask for whole nodes, if you can.
#
#     sbatch --ntasks=64 --exclusive jobs/scaling.sbatch [POINTS [PATHS]]
#     python jobs/fit_scaling.py scaling.csv
#
#SBATCH --job-name=fisherflow-scaling
#SBATCH --ntasks=8
#SBATCH --time=1:00:00

if [[ -n ${SLURM_JOB_ID:-} ]]; then
  script=$(squeue -h -j "$SLURM_JOB_ID" -o %o | head -1)  # Slurm runs a copy of it.
else
  script=$(realpath "$0")
fi
source "${script%/*.sbatch*}/common.sh" || exit

points=${1:-160}
paths=${2:-4000000}
scratch=$(mktemp -d scaling.XXXXXX) || exit
trap 'rm -r "$scratch"' EXIT

# measure COMMAND KIND RANKS SIZE: the time is that of the method, without start-up and writing.
measure() {
  local size=parameters.m=$4
  [[ $1 == sample ]] && size=sample.paths=$4
  launch "$3" "$1" "$jobs_folder/scaling.toml" --set "$size" --set sample.step=0.02 \
    -o "$scratch/result.h5" --overwrite --quiet > "$scratch/report" || exit
  echo "$1,$2,$3,$4,$(sed -n 's/.*, \([0-9.e+-]*\) s$/\1/p' "$scratch/report")"
}

{
  echo command,kind,ranks,size,seconds
  measure solve size 1 $((points / 2))
  measure solve size 1 $((3 * points / 4))
  for ((ranks = 1; ranks <= ${SLURM_NTASKS:-$(nproc)}; ranks *= 2)); do
    measure solve strong $ranks "$points"
    measure sample strong $ranks "$paths"
    ((ranks == 1)) && continue
    # A grid's work grows as the fourth power of its points on each axis.
    measure solve weak $ranks "$(awk "BEGIN { printf \"%.0f\", $points * $ranks ^ 0.25 }")"
    measure sample weak $ranks $((paths * ranks))
  done
} > scaling.csv
cat scaling.csv
