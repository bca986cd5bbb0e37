# shellcheck shell=bash
# Times the stages of a script, and lists them as it ends, also after a failure. Sourced.

stage_times=()

minutes() { printf '%3dm %02ds  %s' $(($1 / 60)) $(($1 % 60)) "$2"; }

# Runs the command after the name $1.
stage() {
  local start=$SECONDS status=0
  printf '\n== %s\n' "$1"
  "${@:2}" || status=$?
  ((status == 0)) || set -- "$1 (failed)"
  stage_times+=("$(minutes $((SECONDS - start)) "$1")")
  return $status
}

trap '((${#stage_times[@]} == 0)) || printf "%s\n" "" "${stage_times[@]}" "$(minutes $SECONDS "all of $0")"' EXIT
