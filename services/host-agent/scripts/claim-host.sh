# Marks the host as this cluster's, unless another got there since the plan was made.
(umask 077 && mkdir -p "$state")
exec 9>>"$state/lock"
flock 9
if [ ! -e "$state/owner" ]; then
  # Until this is gone, a running node must not be taken for one that has half joined.
  if $adopts; then touch "$state/adopting"; fi
  put_file "$state/owner" 600 "$owner"
  sync "$state/owner" "$state"
fi
is_owned_by "$cluster_id" || fail "another cluster has taken this host: $(grep '^cluster=' "$state/owner")"
