# Runs the scripts that come on standard input, each after a line with its size and a mark, in a subshell of its own.
# For each it prints the standard error, and then the mark, the status, the standard output and the mark again.
next_script() {
  local LC_ALL=C size
  read -r size mark && IFS= read -r -N "$size" script
}

exec 3>&1
while next_script 2>/dev/null; do
  printed=$(exec </dev/null 2>&3 3>&-; SECONDS=0; eval "$script")
  status=$?
  # A subshell that was killed has told nothing of its script, which may still run.
  [ "$status" -le 128 ] || [ -n "$printed" ] || exit
  printf '%s %s %s%s\n' "$mark" "$status" "$printed" "$mark"
done
