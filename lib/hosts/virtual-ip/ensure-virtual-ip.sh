units=/etc/systemd/system
[ -x "$program" ] || fail "spec.api.virtualIp needs keepalived, and the image's $program is missing"
command -v curl >/dev/null || fail "spec.api.virtualIp needs curl on each master; install it"

unit_text="[Unit]
Description=Hold the cluster's virtual IP while this master's API server is ready
After=network-online.target
Wants=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=$BASH $virtual_ip_state/run.sh start
ExecReload=$BASH -c 'kill -HUP \$MAINPID'
ExecStopPost=$BASH $virtual_ip_state/run.sh release
RuntimeDirectory=slipway-virtual-ip
KillMode=mixed
TimeoutStopSec=10
Restart=always
RestartSec=1
NoNewPrivileges=yes
# keepalived would otherwise add a file to /etc/iproute2.
ProtectSystem=full

[Install]
WantedBy=multi-user.target
"
rm -f "$virtual_ip_state/settings"
# For another list of masters a reload is enough, which keeps the address where it is. Otherwise keepalived stops while
# the files still name the address that it has to release.
if [ "$(cat "$virtual_ip_state/started-with" 2>/dev/null)" != "$process_digest" ]; then stop_keepalived; fi
put_file "$virtual_ip_state/address" 600 "$virtual_ip"
put_file "$virtual_ip_state/own-address" 600 "$own_address"
put_file "$virtual_ip_state/run.sh" 600 "$run_script"
put_file "$virtual_ip_state/keepalived.conf" 600 "$config"
if $has_peers; then : >"$virtual_ip_state/has-peers"; else rm -f "$virtual_ip_state/has-peers"; fi
claim virtual-ip "$units"/{,multi-user.target.wants/}"$virtual_ip_unit"
put_file "$units/$virtual_ip_unit" 644 "$unit_text"
mkdir -p "$units/multi-user.target.wants"
ln -sfn "$units/$virtual_ip_unit" "$units/multi-user.target.wants/$virtual_ip_unit"
systemctl daemon-reload
systemctl reload-or-restart "$virtual_ip_unit"

# systemd removes this folder whenever the unit stops.
SECONDS=0
until [ -s /run/slipway-virtual-ip/vrrp.pid ] && systemctl is-active --quiet "$virtual_ip_unit"; do
  if [ "$SECONDS" -ge 30 ]; then
    journalctl --unit "$virtual_ip_unit" --lines 12 --no-pager --output cat >&2 || true
    fail "keepalived did not start; see \`journalctl -u $virtual_ip_unit\`"
  fi
  sleep 0.1
done
put_file "$virtual_ip_state/started-with" 600 "$process_digest"
put_file "$virtual_ip_state/settings" 600 "$digest"
flush
