# What the job scripts share. Settings belong in site.sh.
# shellcheck shell=bash

jobs_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
source "$jobs_folder/site.sh"

for candidate in "$jobs_folder/../build/fisherflow" "$jobs_folder/../../../bin/fisherflow"; do
  [[ -z ${FISHERFLOW:-} && -x $candidate ]] && FISHERFLOW=$candidate
done
: "${FISHERFLOW:=fisherflow}"

readonly stopped_status=75

# The program stops this many seconds before the job's end, at the latest, which leaves the script
# the time to requeue.
readonly seconds_to_requeue=15

was_warned=false
launcher_pid=
trap 'was_warned=true; [[ -n $launcher_pid ]] && kill -USR1 "$launcher_pid"' USR1

# A task of an array has two names, and its plain number can stand for the whole array.
job_name=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
: "${job_name:=$SLURM_JOB_ID}"

# launch RANKS ARGUMENT...: runs the program, and passes SIGUSR1 on to it.
launch() {
  local ranks=$1 launcher=() status
  shift
  $was_warned && return $stopped_status
  ((ranks > 1)) && read -ra launcher <<< "$FISHERFLOW_LAUNCHER -n $ranks"
  # The shell runs a trap at once only while it waits for a background process.
  "${launcher[@]}" "$FISHERFLOW" "$@" &
  launcher_pid=$!
  until wait "$launcher_pid"; status=$?; ! kill -0 "$launcher_pid" 2> /dev/null; do :; done
  # A signal may have ended the last wait just as the process ended.
  ((status > 128)) && { wait "$launcher_pid"; status=$?; }
  launcher_pid=
  return "$status"
}

# Prints nothing if the job has no limit.
seconds_left() {
  local form='^(([0-9]+)-)?(([0-9]+):)?([0-9]+):([0-9]+)$'
  [[ $(squeue -h -j "$job_name" -o %L) =~ $form ]] || return 0
  local days=${BASH_REMATCH[2]:-0} hours=${BASH_REMATCH[4]:-0}
  echo $(((10#$days * 24 + 10#$hours) * 3600 + 10#${BASH_REMATCH[5]} * 60 + 10#${BASH_REMATCH[6]}))
}

# run_and_requeue COMMAND CASE FLAG...: runs on all the job's tasks, from the checkpoint if there is
# one. If time runs out, the job goes back in the queue and this does not return.
run_and_requeue() {
  local command=$1 restarts=${SLURM_RESTART_COUNT:-0} flags=() left status
  shift
  # --overwrite asks for a fresh start, but only the first time.
  [[ " $* " == *" --resume "* ]] || { ((restarts == 0)) && [[ " $* " == *" --overwrite "* ]]; } ||
    flags+=(--resume)
  left=$(seconds_left)
  [[ " $* " != *" --walltime"* ]] && ((${left:-0} > seconds_to_requeue)) &&
    flags+=(--walltime $((left - seconds_to_requeue)))

  launch "${SLURM_NTASKS:-1}" "$command" "${flags[@]}" "$@"
  status=$?
  # A warning that comes while the ranks are still starting kills them.
  $was_warned && ((status > 128)) && status=$stopped_status
  ((status == stopped_status)) || return "$status"
  if ((restarts < FISHERFLOW_MOST_REQUEUES)); then
    echo "requeueing job $job_name"
    scontrol requeue "$job_name" || echo "submit the same job again to go on" >&2
  else
    echo "not requeueing after $restarts restarts; submit the same job again to go on" >&2
  fi
  exit $stopped_status
}
