if [ -d "$virtual_ip_state" ]; then
  stop_keepalived
  release virtual-ip
  systemctl daemon-reload
  rm -rf "$virtual_ip_state"
fi
