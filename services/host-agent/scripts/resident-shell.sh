# Runs the scripts that come on standard input, each in a subshell. A line with its size and a mark precedes each.
# The reply is the script's standard error, then the mark, the exit status, the standard output and the mark again.
next_script() {
  local LC_ALL=C size
  read -r size mark && IFS= read -r -N "$size" script
}

set +e
# The last command of a pipeline then needs no process of its own.
shopt -s lastpipe
exec 3>&1
while next_script 2>/dev/null; do
  printed=$(exec </dev/null 2>&3 3>&-; SECONDS=0; eval "$script")
  status=$?
  # If the subshell was killed, the script's result is unknown and the script may still be running.
  [ "$status" -le 128 ] || [ -n "$printed" ] || exit
  printf '%s %s %s%s\n' "$mark" "$status" "$printed" "$mark"
done
