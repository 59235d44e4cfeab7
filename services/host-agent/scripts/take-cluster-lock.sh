# flock locks the folder, because the lock file is created and removed.
exec 8</run
flock -w 10 8

is_free_for_us() {
  ! read_cluster_lock || { [ "$lock_holder" = "$holder" ] && [ "$lock_epoch" -le "$epoch" ]; }
}

is_known() {
  local known
  for known in "${known_changes[@]}"; do [ "$known" != "$1" ] || return 0; done
  return 1
}

if is_free_for_us; then
  last_change=$(cat "$state/last-change" 2>/dev/null || true)
  if $release; then
    rm -f "$lock_file"
  elif is_known "$last_change"; then
    put_file "$lock_file" 600 "$version $((uptime + lifetime)) $holder $epoch $operation $orchestrator"$'\n'
    # A host that is being cleaned gets no record. Errors are ignored, so that a full disk cannot block a repair.
    if [ "$last_change" != "$holder/$operation" ] && [ -e "$state/joined" ]; then
      (printf %s "$holder/$operation" >"$state/last-change.new" && mv "$state/last-change"{.new,}) || true
    fi
  fi
fi
print_cluster_lock
