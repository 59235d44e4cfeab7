# Removes the snapshot timer, and keeps the snapshots that it has taken.
if [ -d "$state/snapshots" ]; then
  for unit in slipway-snapshot.{timer,service}; do
    if systemctl cat "$unit" >/dev/null 2>&1; then systemctl stop "$unit"; fi
    systemctl reset-failed "$unit" 2>/dev/null || true
  done
  release snapshots
  systemctl daemon-reload
  rm -rf "$state/snapshots"
fi
