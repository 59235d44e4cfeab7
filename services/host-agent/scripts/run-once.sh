# Runs $body under the host's lock, detached from this connection, and remembers how it ended.
is_owned_by "$cluster_id" || fail "this host is no longer marked as part of the cluster ($state/owner)"
exec 9>>"$state/lock"
flock -w "$deadline" 9 || exit 124

if [ -s "$state/fence" ] && read -r last_installation last_epoch <"$state/fence"; then
  if [ "$last_installation" = "$installation" ] && [ "$last_epoch" -gt "$epoch" ]; then
    fail "a newer operation has taken over this host (epoch $last_epoch, this one has $epoch)"
  fi
fi
echo "$installation $epoch" >"$state/fence"
for earlier in "$state/steps"/*; do
  [ "$earlier" = "$state/steps/$operation" ] || rm -rf "$earlier"
done

marker=$state/$folder
boot=$(</proc/sys/kernel/random/boot_id)
mkdir -p "$marker"

has_result() {
  [ -s "$marker/result" ] && read -r status result_attempt result_boot <"$marker/result" || return 1
  # What a script wrote may not have reached the disk before a reboot, so one that can be repeated is.
  $at_most_once || [ "$result_boot" = "$boot" ] || return 1
  [ "$status" = 0 ] || [ "$result_attempt" = "$attempt" ]
}

if ! has_result; then
  if $at_most_once && grep -qsFx "$attempt" "$marker/started"; then
    fail "the host went down while this was running, so it may or may not have finished; it was not started again"
  fi
  rm -f "$marker/result"
  echo "$attempt" >"$marker/started"
  if $at_most_once; then sync "$marker/started" "$marker"; fi
  # The supervisor keeps the lock; the body does not, lest a daemon that it starts hold it for good.
  setsid bash -c '
    IFS= read -r -d "" body || exit
    timeout -k 10 "$2" bash /dev/fd/3 3< <(printf %s "$body") </dev/null >"$1/log" 2>&1 9>&-
    echo "$? $3" >"$1/result.new" && mv "$1/result.new" "$1/result"
  ' slipway-step "$marker" "$deadline" "$attempt $boot" < <(printf '%s\0' "$body") >/dev/null 2>&1 || true
  if ! has_result; then
    tail -c 65536 "$marker/log" >&2 || true
    fail "the script's result could not be recorded in $marker: is the disk full?"
  fi
fi
tail -c 65536 "$marker/log" >&2
exit "$status"
