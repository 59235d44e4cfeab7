# The supervisor of an interruptible script watches for this file, and holds the lock until the script has ended.
is_owned_by "$cluster_id" || exit 0
mkdir -p "$state/steps/$operation"
: >"$state/steps/$operation/cancelled.$round"
flock -w 30 "$state/lock" true || fail "a script is still running on the host"
