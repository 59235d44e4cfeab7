for unit in slipway-network.{path,service}; do
  if systemctl cat "$unit" >/dev/null 2>&1; then systemctl stop "$unit"; fi
  systemctl reset-failed "$unit" 2>/dev/null || true
done
release host-network
systemctl daemon-reload
rm -rf "$network_run" "$network_state"
set_hosts_lines alias
