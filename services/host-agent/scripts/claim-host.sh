# Marks the host as this cluster's, unless another got there since the plan was made.
(umask 077 && mkdir -p "$state")
exec 9>>"$state/lock"
flock 9
if [ ! -e "$state/owner" ]; then
  put_file "$state/owner" 600 "$owner"
  sync "$state/owner" "$state"
fi
is_owned_by "$cluster_id" || fail "another cluster has taken this host: $(grep '^cluster=' "$state/owner")"
