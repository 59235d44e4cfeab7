# Functions that read the state of the virtual IP on this host, and change nothing.
virtual_ip_state=$state/virtual-ip
virtual_ip_unit=slipway-virtual-ip.service

# Succeeds if the address that Slipway has set up here is on one of the host's interfaces now.
holds_virtual_ip() {
  [ -s "$virtual_ip_state/address" ] && [ -n "$(ip -o address show to "$(<"$virtual_ip_state/address")")" ]
}

is_keepalived_intact() {
  local file
  for file in /etc/systemd/system/{,multi-user.target.wants/}"$virtual_ip_unit" "$virtual_ip_state"/{run.sh,keepalived.conf}; do
    [ -s "$file" ] || return 1
  done
  systemctl is-active --quiet "$virtual_ip_unit"
}

# Prints NAME=VALUE lines for a VirtualIpState.
print_virtual_ip() {
  [ -s "$virtual_ip_state/address" ] || return 0
  echo "virtual-ip=$(<"$virtual_ip_state/address")"
  echo "virtual-ip-own-address=$(cat "$virtual_ip_state/own-address" 2>/dev/null)"
  if is_keepalived_intact; then echo "virtual-ip-settings=$(cat "$virtual_ip_state/settings" 2>/dev/null)"; fi
  if holds_virtual_ip; then echo "virtual-ip-held=yes"; fi
}
