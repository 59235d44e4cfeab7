# As it stops, keepalived tells the other masters, and one of them takes the address at once.
stop_keepalived() {
  if systemctl is-active --quiet "$virtual_ip_unit" || systemctl cat "$virtual_ip_unit" >/dev/null 2>&1; then
    systemctl stop "$virtual_ip_unit"
  fi
  systemctl reset-failed "$virtual_ip_unit" 2>/dev/null || true
  rm -f "$virtual_ip_state/started-with"
}
