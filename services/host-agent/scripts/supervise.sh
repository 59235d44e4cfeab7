# Prints the processes of the script whose first process, and so whose session, is $1. A daemon has its own session.
script_processes() {
  local file stat condition session
  for file in /proc/[0-9]*/stat; do
    read -r stat 2>/dev/null <"$file" || continue
    read -r condition _ _ session _ <<<"${stat##*) }"
    if [ "$condition" != Z ] && [[ $session == "$1" || ${stat%% *} == "$1" ]]; then echo "${stat%% *}"; fi
  done
}

# stop_when_due MARKER SECONDS CANCEL_FILE: reads the script's process id on standard input, which ends when the script
# does. It counts pauses instead of reading the clock, which a hook may change.
stop_when_due() {
  local script why=timed-out tick processes
  read -r script || return 0
  for ((tick = 0; tick < $2 * 2; tick++)); do
    # If the input has ended and the script has not, its supervisor was killed.
    read -rt 0.5 || [ $? -gt 128 ] || { kill -0 "$script" && sleep 0.5; } || return 0
    if [ -e "$3" ]; then why=cancelled && break; fi
  done
  : >"$1/stopped.$why"
  for ((tick = 0; tick < 30; tick++)); do
    processes=$(script_processes "$script")
    [ -n "$processes" ] || return 0
    # shellcheck disable=SC2086 # Each process id is an argument.
    if [ "$tick" = 0 ]; then kill -TERM $processes; elif [ "$tick" -ge 20 ]; then kill -KILL $processes; fi
    sleep 0.5
  done
}

# supervise MARKER SCRIPT LABEL: prints the script's process id, runs it, and records its result.
# The supervisor holds the host's lock. The script does not inherit it, or a daemon that it starts would hold it forever.
supervise() {
  local status why=ended
  # The script goes through eval, because bash reads commands from a pipe one byte at a time.
  (
    echo "$BASHPID"
    exec </dev/null >"$1/log" 2>&1 9>&-
    # shellcheck disable=SC2016 # The inner bash expands its command.
    exec setsid bash --norc -c 'eval "$(</dev/fd/3)"' 3< <(printf %s "$2")
  )
  status=$?
  exec >/dev/null
  if [ -e "$1/stopped.cancelled" ]; then why=cancelled; elif [ -e "$1/stopped.timed-out" ]; then why=timed-out; fi
  [ "$why" = ended ] || status=1
  # A script that a shutdown interrupted has not failed, so it gets no result.
  [ "$status" = 0 ] || [ "$(systemctl is-system-running)" != stopping ] || exit
  flush
  # The result is written in place, within one sector.
  echo "$status $why $3" 1<>"$1/result"
}
