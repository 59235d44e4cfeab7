#!/bin/bash
# set-up-host.sh STEP...: makes a new host one of its kind. It runs inside the host's root, before the first boot.
set -euo pipefail

set_identity() {
  echo "$LAB_NAME" >/etc/hostname
  printf '127.0.0.1 localhost\n::1 localhost\n%s %s\n' "$LAB_ADDRESS" "$LAB_NAME" >/etc/hosts
  echo "nameserver $LAB_GATEWAY" >/etc/resolv.conf
  tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
  rm -f /etc/ssh/ssh_host_*
  ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
  install -d -m 700 /root/.ssh
  echo "$LAB_PUBLIC_KEY" >/root/.ssh/authorized_keys
  echo "root:$LAB_PASSWORD" | chpasswd --crypt-method SHA512
}

# A VM sets up its own link, with the same fixed neighbours that boot-host.sh gives other hosts.
configure_network() {
  {
    printf '[Match]\nName=eth0\n[Network]\nAddress=%s/%s\nGateway=%s\n' "$LAB_ADDRESS" "$LAB_PREFIX" "$LAB_GATEWAY"
    echo IPv6AcceptRA=no
    echo "$LAB_NEIGHBOURS" | awk '{ printf "[Neighbor]\nAddress=%s\nLinkLayerAddress=%s\n", $1, $2 }'
  } >/etc/systemd/network/10-lab.network
}

enable_firewalld() {
  systemctl --quiet enable firewalld.service
}

enable_ufw() {
  # A lab host can neither load modules nor set the machine's kernel parameters.
  sed -i -E 's/^(IPT_SYSCTL|IPT_MODULES)=.*/\1=/' /etc/default/ufw
  ufw allow 22/tcp >/dev/null
  sed -i 's/^ENABLED=no/ENABLED=yes/' /etc/ufw/ufw.conf
  systemctl --quiet enable ufw.service
}

enable_resolved() {
  mkdir -p /etc/systemd/resolved.conf.d
  printf '[Resolve]\nDNS=%s\nLLMNR=no\nMulticastDNS=no\n' "$LAB_GATEWAY" >/etc/systemd/resolved.conf.d/lab.conf
  ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
  systemctl --quiet enable systemd-resolved.service
}

# Does what cloud-init does with `manage_etc_hosts: true`: each boot writes /etc/hosts anew from a template.
manage_etc_hosts() {
  mkdir -p /etc/cloud/templates
  cat >/etc/cloud/templates/hosts.debian.tmpl <<'END'
# Your system has configured 'manage_etc_hosts' as True, so changes to this file do not persist.
127.0.1.1 {{fqdn}} {{hostname}}
127.0.0.1 localhost

::1 localhost ip6-localhost ip6-loopback
ff02::1 ip6-allnodes
ff02::2 ip6-allrouters
END
  cat >/etc/systemd/system/cloud-init-network.service <<'END'
[Unit]
Description=Write /etc/hosts from its template, as cloud-init does
Wants=network-online.target
After=network.target
Before=network-online.target ssh.service systemd-user-sessions.service

[Service]
Type=oneshot
RemainAfterExit=yes
# The real one first reads its data source, so a unit that is not ordered after it starts earlier.
ExecStartPre=sleep 1
ExecStart=sh -c 'sed -E "s/[{]{2}(fqdn|hostname)[}]{2}/%H/g" /etc/cloud/templates/hosts.debian.tmpl >/etc/hosts'

[Install]
WantedBy=multi-user.target
END
  systemctl --quiet enable cloud-init-network.service
}

# The user has root's password and key, and sudo asks for that password.
add_sudo_user() {
  id ubuntu &>/dev/null || useradd --create-home --shell /bin/bash --groups sudo ubuntu
  usermod --password "$(getent shadow root | cut -d: -f2)" ubuntu
  cp -aT /root/.ssh /home/ubuntu/.ssh
  chown -R ubuntu: /home/ubuntu/.ssh
}

use_rust_tools() {
  local program
  chmod 4755 /usr/lib/cargo/bin/sudo
  for program in sudo visudo; do ln -sf "/usr/lib/cargo/bin/$program" "$(command -v "$program")"; done
  # sudo-rs does not know this setting.
  sed -i /mail_badpass/d /etc/sudoers
  # Only GNU's programs are replaced: uutils also has a kill, a hostname and others that belong to other packages.
  for program in $(dpkg --listfiles coreutils | grep -E '^/usr/s?bin/.'); do
    if [ -e "/usr/lib/cargo/bin/coreutils/${program##*/}" ]; then coreutils ln -sf /usr/bin/coreutils "$program"; fi
  done
}

# Nothing listens at the proxy's address, so whatever is sent through the proxy fails.
set_proxy() {
  local proxy=http://$LAB_GATEWAY:3128
  local settings=({http_proxy,https_proxy,HTTP_PROXY,HTTPS_PROXY}"=$proxy" {no_proxy,NO_PROXY}"=localhost,127.0.0.1")
  printf '%s\n' "${settings[@]}" >/etc/environment
  printf '[Manager]\nDefaultEnvironment=%s\n' "${settings[*]}" >/etc/systemd/system.conf.d/proxy.conf
}

remove_name_server() {
  echo "# This network has no name server." >/etc/resolv.conf
}

# Applies the settings of the CIS benchmark that an installer meets.
harden_settings() {
  sed -i /^UMASK/d /etc/login.defs
  echo "UMASK 027" >>/etc/login.defs
  printf 'net.ipv4.%s\n' ip_forward=0 conf.{all,default}.{rp_filter=1,send_redirects=0} >/etc/sysctl.d/60-hardening.conf
}

for step in set_identity "$@"; do "$step"; done
