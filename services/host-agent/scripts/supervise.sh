# Prints this session's processes, except the supervisor's group and the group $1. A daemon has its own session.
script_processes() {
  local file stat condition group session
  for file in /proc/[0-9]*/stat; do
    read -r stat 2>/dev/null <"$file" || continue
    read -r condition _ group session _ <<<"${stat##*) }"
    if [ "$session" = $$ ] && [ "$group" != $$ ] && [ "$group" != "$1" ] && [ "$condition" != Z ]; then
      echo "${stat%% *}"
    fi
  done
}

# Counts pauses instead of reading the clock, which a hook may change.
stop_when_due() {
  local marker=$1 deadline=$2 cancel_file=$3 group=$BASHPID why=timed-out tick processes
  for ((tick = 0; tick < deadline * 2; tick++)); do
    if [ -e "$cancel_file" ]; then why=cancelled && break; fi
    sleep 0.5
  done
  : >"$marker/stopped.$why"
  for ((tick = 0; tick < 30; tick++)); do
    processes=$(script_processes "$group")
    [ -n "$processes" ] || return 0
    # shellcheck disable=SC2086 # Each process id is an argument.
    if [ "$tick" = 0 ]; then kill -TERM $processes; elif [ "$tick" -ge 20 ]; then kill -KILL $processes; fi
    sleep 0.5
  done
}

# supervise MARKER DEADLINE CANCEL_FILE LABEL: runs the script on standard input. Call it in a session of its own.
# The supervisor holds the host's lock. The script does not inherit it, or a daemon that it starts would hold it forever.
supervise() {
  local body script watcher status why=ended
  body=$(</dev/stdin)
  [[ $body == *$'\n# the whole script' ]] || exit
  set -m
  # The script goes through eval, because bash reads commands from a pipe one byte at a time.
  bash --norc -c 'eval "$(</dev/fd/3)"' 3< <(printf %s "$body") </dev/null >"$1/log" 2>&1 9>&- &
  script=$!
  stop_when_due "$@" 9>&- &
  watcher=$!
  wait "$script"
  status=$?
  if [ -e "$1/stopped.cancelled" ]; then why=cancelled; elif [ -e "$1/stopped.timed-out" ]; then why=timed-out; fi
  if [ "$why" = ended ]; then kill -- "-$watcher"; else status=1 && wait "$watcher"; fi
  # A script that a shutdown interrupted has not failed, so it gets no result.
  [ "$status" = 0 ] || [ "$(systemctl is-system-running)" != stopping ] || exit
  flush
  # The result is written in place, within one sector. 1<> cannot be used, because `declare -f` prints it as <>.
  echo "$status $why $4" 3<>"$1/result" >&3 && sync_files "$1/result"
}
