#!/bin/sh
# Usage: guard-nats-server FOLDER MIB COMMAND...
#
# Waits until MIB mebibytes are free in FOLDER, which holds the store. Then it becomes COMMAND, a nats-server that logs
# to standard error, and kills that server as soon as it cannot store a message. The reason goes to standard output.
#
# Only a restart makes such a server sound again:
# - If a write fails halfway through the first message of a file, 2.10 numbers the stream's messages from 1 again, and
#   a later restart can lose any of them. The files are still right at the moment of the failure.
# - 2.15 accepts nothing more for that stream, and a member of a cluster turns JetStream off.
# - Unless `max_file_store` is set, the store may only grow to 3/4 of the space that was free when the server started.
set -eu
folder=$1 needed_mib=$2
shift 2

has_room() {
  [ "$needed_mib" = 0 ] || [ $(($(stat -f -c '%a * %S' "$folder") / 1048576)) -ge "$needed_mib" ]
}

# Each pattern starts at the line's level, because a client can get any text into the rest of a line.
is_store_failure() {
  case ${1#\[*\[} in
    "ERR] JetStream failed to store a msg on stream "*"': write "*) ;;
    "ERR] Filestore ["*"] Critical write error"*) ;;
    "ERR] JetStream out of "*", will be DISABLED") ;;
    "ERR] JetStream "*"resource limits exceeded for server") ;;
    *) return 1 ;;
  esac
}

watch_log() {
  # This must last as long as the server does, even if the server's log cannot be written or nobody reads it.
  set +e
  trap '' HUP INT PIPE TERM
  # The first process of a container ignores SIGKILL from inside it. SIGQUIT ends a Go program just as abruptly.
  if [ $$ = 1 ]; then signal=QUIT; else signal=KILL; fi
  while IFS= read -r line; do
    if [ "$signal" ] && is_store_failure "$line"; then
      kill -s "$signal" $$
      signal=
      printf 'nats-server was stopped, because it could not store a message: %s\n' "${line#\[*\[*\] }"
    fi
    printf '%s\n' "$line" >&2
  done
}

mkdir -p "$folder"
if ! has_room; then
  echo "nats-server starts once $needed_mib MiB are free in $folder. Free some space on that disk."
  trap 'exit 0' INT TERM
  until has_room; do sleep 1; done
  trap - INT TERM
fi

# A pipeline would not leave the server in this process, which is the one that gets the supervisor's signals.
# While descriptor 7 holds both ends of the named pipe, opening either end does not block.
pipe=$folder/log.fifo
rm -f "$pipe"
mkfifo -m 600 "$pipe"
# shellcheck disable=SC2094
exec 7<>"$pipe" 8<"$pipe" 9>"$pipe" 7>&-
rm "$pipe"
(exec <&8 8<&- 9>&- && watch_log) &
exec "$@" 2>&9 8<&- 9>&-
