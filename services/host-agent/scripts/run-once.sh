verdict() {
  echo "$1"
  exit 1
}

check_owner() {
  is_owned_by "$cluster_id" || fail "this host is no longer marked as part of the cluster ($state/owner)"
}

has_ended() {
  [ -s "$marker/result" ] && read -r status ending result_attempt <"$marker/result" && [ -n "$result_attempt" ]
}

has_result() {
  has_ended && { [ "$status" = 0 ] || [ "$result_attempt" = "$attempt" ]; }
}

# Runs $body under the host's lock, and remembers how it ended. Call it in a subshell.
run_once() {
  set -e
  check_owner
  exec 9>>"$state/lock"
  flock -w "$deadline" 9 || verdict timed-out
  check_owner

  if is_fenced "$installation" "$epoch"; then verdict fenced; fi
  has_line "$state/fence" "$installation $epoch" || put_file "$state/fence" 600 "$installation $epoch"$'\n'
  for earlier in "$state/steps"/*; do
    [ "$earlier" = "$state/steps/$operation" ] || rm -rf "$earlier"
  done

  marker=$state/$folder
  cancel_file=
  if $interruptible; then cancel_file=$state/steps/$operation/cancelled.$round; fi

  if ! has_result; then
    if $at_most_once && [ -e "$marker/started" ] && ! has_ended; then
      # The first attempt that finds an interrupted script reports its outcome as unknown. Only a later one runs it again.
      [ -e "$marker/told" ] || put_file "$marker/told" 600 "$attempt"
      [ "$(<"$marker/told")" != "$attempt" ] || verdict unknown
    fi
    [ ! -e "$cancel_file" ] || verdict cancelled
    [ ! -e "$marker" ] || rm -rf "$marker"
    mkdir -p "$marker"
    # Space is reserved for the result, in case the script fills the disk.
    printf '%200s\n' '' >"$marker/result"
    : >"$marker/started"
    if $at_most_once; then sync_files "$marker/started" "$marker" "${marker%/*}"; fi
    {
      supervise "$marker" "$body" "$attempt" |
        stop_when_due "$marker" "$((deadline > SECONDS ? deadline - SECONDS : 1))" "$cancel_file"
    } 2>/dev/null || true
    # Any other script may run again if a power cut loses its result, and the next script's flush saves that anyway.
    if $at_most_once || [[ $folder == lasting/* ]]; then sync_files "$marker/result" || true; fi
    has_result || ending=interrupted
  fi
  exec 9>&-
  [ ! -s "$marker/log" ] || tail -c 65536 "$marker/log" >&2 || true
  [ "$ending" = ended ] || verdict "$ending"
  echo ended
  exit "$status"
}
