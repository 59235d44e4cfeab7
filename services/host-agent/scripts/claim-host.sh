# Marks the host as this cluster's, unless another cluster has claimed it since the plan was made.
(umask 077 && mkdir -p "$state")
exec 9>>"$state/lock"
flock 9
if [ ! -e "$state/owner" ]; then
  # The folder may be a disk of its own, with files of the owner's on it.
  if [ -n "$(disks_in state "$state")" ] && [ ! -e "$state/found" ]; then put_file "$state/found" 600 "$(ls -A "$state/")"; fi
  make_private "$state"
  # The marker `adopting` keeps a running node from being mistaken for one whose join was interrupted.
  if $adopts; then touch "$state/adopting"; fi
  put_file "$state/owner" 600 "$owner"
  sync_files "$state/owner" "$state"
fi
is_owned_by "$cluster_id" || fail "another cluster has taken this host: $(grep '^cluster=' "$state/owner")"
