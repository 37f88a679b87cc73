#!/bin/bash
# A case's [sweep] as a job array. Each task runs a part, and the last to end merges them.
#
#     sbatch jobs/sweep.sbatch COMMAND CASE [FLAG...]
#
#SBATCH --job-name=fisherflow-sweep
#SBATCH --array=1-4
#SBATCH --ntasks=1
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

script=$(squeue -h -j "$SLURM_JOB_ID" -o %o | head -1)  # Slurm runs a copy of it.
source "${script%/*.sbatch*}/common.sh" || exit

parts=$SLURM_ARRAY_TASK_COUNT
part=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))
if (($# < 2 || SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 != parts)); then
  echo "give a command, a case, and an array without gaps; finished parts end at once" >&2
  exit 2
fi

# The user's -o names the merged result, and the parts are named after it.
result=$(basename "${2%.*}").$1.h5
arguments=()
while (($# > 0)); do
  case $1 in
    -o | --output) result=$2; shift ;;
    --output=*) result=${1#*=} ;;
    *) arguments+=("$1") ;;
  esac
  shift
done
files=()
for ((k = 1; k <= parts; k++)); do files+=("${result%.h5}.part-$k-of-$parts.h5"); done

run_and_requeue "${arguments[0]}" --part "$part/$parts" -o "${files[part - 1]}" "${arguments[@]:1}"
status=$?
((status == 0 || status == 3)) || exit "$status"  # After status 3 the other points stand.
for file in "${files[@]}"; do [[ -e $file ]] || exit "$status"; done
# Two tasks may end together, and only one can make this folder.
merging=$result.merging-$SLURM_ARRAY_JOB_ID
mkdir "$merging" 2> /dev/null || exit "$status"
trap 'rmdir "$merging"' EXIT
replace=()
[[ " ${arguments[*]} " == *" --overwrite "* ]] && replace=(--overwrite)
"$FISHERFLOW" merge --resume "${replace[@]}" -o "$result" "${files[@]}"
