# Functions that read the host's firewalls, and change nothing.
ufw_profile=/etc/ufw/applications.d/slipway
ufw_block='/^# BEGIN slipway/,/^# END slipway/'

firewalld_runs() {
  systemctl is-active --quiet firewalld 2>/dev/null
}

ufw_is_on() {
  command -v ufw >/dev/null && grep -qiE "^ENABLED=[\"']?yes" /etc/ufw/ufw.conf 2>/dev/null
}

# Images of earlier releases turned firewalld off, and left this note.
firewalld_was_turned_off() {
  [ -e /var/lib/slipway-image/host/firewalld ] && ! firewalld_runs
}

# Prints the firewalls that Slipway can open. A firewall that is off counts if it is likely to be turned on again.
list_firewalls() {
  # Policies came with firewalld 0.9.
  if [ -d /usr/lib/firewalld/policies ] && command -v firewall-cmd >/dev/null; then
    if firewalld_runs || systemctl is-enabled --quiet firewalld 2>/dev/null || firewalld_was_turned_off ||
      [ -d "$state/firewall/firewalld" ]; then
      echo firewalld
    fi
  fi
  if ufw_is_on || { command -v ufw >/dev/null && [ -d "$state/firewall/ufw" ]; }; then echo ufw; fi
}

# Prints a digest that changes when a firewall appears, or when Slipway's rules in one are edited or lost.
fingerprint_firewalls() {
  {
    list_firewalls
    cat /dev/null /etc/firewalld/{policies,services}/slipway-*.xml "$ufw_profile" || true
    grep -cFf "$state/firewall/firewalld/pod-sources" /dev/null /etc/firewalld/zones/*.xml | grep -v ':0$' || true
    sed -n "${ufw_block}p" /etc/ufw/after{,6}.rules || true
    grep -h '^### tuple ###.* slipway ' /etc/ufw/user{,6}.rules || true
  } 2>/dev/null | sha256sum
}

firewalls_are_intact() {
  [ "$(cat "$state/firewall/fingerprint" 2>/dev/null)" = "$(fingerprint_firewalls)" ]
}

# Prints NAME=VALUE lines, as facts.sh does.
print_defences() {
  local link other_family
  list_firewalls | sed 's/^/firewall=/'
  if firewalld_runs; then echo "running-firewall=firewalld"; fi
  if ufw_is_on; then echo "running-firewall=ufw"; fi
  if firewalld_was_turned_off; then echo "firewalld-turned-off=yes"; fi
  if [ -d "$state/firewall" ]; then
    if firewalls_are_intact; then
      echo "firewall-rules=$(<"$state/firewall/digest")"
    else
      echo "firewall-rules=damaged"
    fi
  fi
  [ ! -e "$state/selinux" ] || echo "made-permissive=yes"
  # This is the address that inspect-node.sh will give the kubelet in a dual-stack cluster.
  command -v ip >/dev/null || return 0
  link=$(ip -o address show to "$address" 2>/dev/null | awk 'NR == 1 { print $2 }' || true)
  [[ $address == *:* ]] && other_family=-4 || other_family=-6
  ip -o "$other_family" address show scope global 2>/dev/null |
    awk -v link="$link" '$2 == link && !/temporary|deprecated/ { sub(/\/.*/, "", $4); print "second-address=" $4 }' || true
}
