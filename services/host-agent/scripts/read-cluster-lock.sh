# The lock is in /run, so that a reboot clears it and a host that leaves keeps no trace.
lock_file=/run/slipway-cluster.lock
read -r uptime _ </proc/uptime
uptime=${uptime%.*}

# Fails if there is no lock, or if it has expired.
read_cluster_lock() {
  [ -s "$lock_file" ] && read -r lock_version lock_expiry lock_holder lock_epoch lock_rest <"$lock_file" || return 1
  [ "$lock_expiry" -gt "$uptime" ]
}

print_cluster_lock() {
  if read_cluster_lock; then echo "lock=$lock_version $lock_expiry $lock_holder $lock_epoch $lock_rest"; fi
  echo "last-change=$(cat "$state/last-change" 2>/dev/null)"
}
