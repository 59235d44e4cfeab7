# Sets up what refresh.sh needs, and has systemd run it. A unit that runs already takes it up at its next start.
units=/etc/systemd/system
refresh="$BASH $network_state/refresh.sh"

set_hosts_lines alias ${alias_lines[@]+"${alias_lines[@]}"}
put_file "$network_state/refresh.sh" 600 "$refresh_script"
put_file "$network_state/address" 600 "$address"
put_file "$no_proxy_file" 600 "$exemptions"

# Borrowed servers stay while some host still uses them, since CoreDNS has to restart to take others.
borrowed=$network_state/borrowed-name-servers
if [ -n "$(host_resolver)" ]; then
  rm -f "$borrowed"
elif [ -n "$name_servers" ] && { [ ! -s "$borrowed" ] || grep -qvxF -- "$name_servers" "$borrowed"; }; then
  put_file "$borrowed" 600 "$(sed -n 1,3p <<<"$name_servers")"$'\n'
fi

if [ -n "$node_name" ] && [ -e "$state/joined" ]; then pin_node_name "$node_name"; fi

# write_unit PATH CONTENT: the version goes first, so that systemd is still reloaded if this run is cut off.
write_unit() {
  if [ -f "$1" ] && [ "$(<"$1")"$'\n' = "$2" ]; then return; fi
  rm -f "$network_state/version"
  write_file host-network "$1" 644 "$2"
}

drop_in=service.d/zz-slipway-network.conf
paths=($units/slipway-network.{service,path} $units/multi-user.target.wants/slipway-network.path)
for unit in "${node_units[@]}"; do paths+=("$units/$unit.$drop_in"); done
# All at once, since each claim waits for the disk.
claim host-network "${paths[@]}"
for unit in "${node_units[@]}"; do
  write_unit "$units/$unit.$drop_in" "[Unit]
# cloud-init rewrites /etc/hosts at boot, and DHCP brings the name servers.
After=cloud-init.service cloud-init-network.service network-online.target
$([[ $unit == *containerd || $unit == docker ]] || echo Wants=network-online.target)
[Service]
# Removed first, so that the script sees the owner's settings and not its own from the last start.
ExecStartPre=-$(command -v rm) -f $network_run/$unit.env
ExecStartPre=-$refresh $unit
EnvironmentFile=-$network_run/$unit.env
"
done
# systemd misses a change that comes while the service runs, so the service first lets the writer finish.
write_unit $units/slipway-network.service "[Unit]
Description=Keep the cluster's names in /etc/hosts, and the pods' resolver file current
StartLimitIntervalSec=0
[Service]
Type=oneshot
ExecStart=$(command -v sleep) 1
ExecStart=$refresh
"
write_unit $units/slipway-network.path "[Unit]
Description=Watch /etc/hosts and the resolver's files for the cluster
[Path]
$(printf 'PathChanged=%s\n' /etc/hosts "${resolver_sources[@]}")
"
mkdir -p $units/multi-user.target.wants
ln -sfn $units/slipway-network.path $units/multi-user.target.wants/slipway-network.path
if [ ! -e "$network_state/version" ] || ! systemctl is-active --quiet slipway-network.path; then
  systemctl daemon-reload
  systemctl restart slipway-network.path
fi
$refresh

# The plan has announced these restarts. Containers keep running through both.
if $restarts_containerd && [[ $(print_proxy_of "$(containerd_unit)") != *"$exemptions"* ]]; then
  systemctl try-restart "$(containerd_unit)"
fi
if $restarts_kubelet; then systemctl try-restart kubelet; fi
put_file "$network_state/version" 600 "$version"
