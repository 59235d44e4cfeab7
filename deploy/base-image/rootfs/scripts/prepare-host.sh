#!/bin/bash
# Changes what would keep Kubernetes from working on this host. Each change is noted first, for restore-host.sh.
part=host
. "$(dirname -- "$0")/ledger.sh"
mkdir -p "$ledger"

may_change() {
  [[ ,${KeepHostSettings:-}, != *,"$1",* ]]
}

# remember NAME COMMAND...: keeps what the command prints, unless an earlier run has.
remember() {
  [ ! -e "$ledger/$1" ] || return 0
  "${@:2}" >"$ledger/$1.new" || true
  sync_files "$ledger/$1.new"
  mv "$ledger/$1.new" "$ledger/$1"
  sync_files "$ledger"
}

if may_change networkmanager && systemctl is-active --quiet NetworkManager; then
  remember networkmanager true
  links=$(printf 'interface-name:%s,' cni0 'flannel*' 'cali*' 'vxlan*.calico' 'cilium_*')
  printf '[device-slipway]\nmatch-device=%s\nmanaged=0\n' "${links%,}" |
    place_text /etc/NetworkManager/conf.d/slipway-kubernetes.conf 644
  systemctl reload NetworkManager
fi

active_swap() {
  awk 'NR > 1 { print $1 }' /proc/swaps 2>/dev/null || true
}

# Lines of fstab are commented out in place. Restoring a copy of the file would lose the owner's later edits.
if may_change swap && [ -n "$(active_swap)" ]; then
  remember swap active_swap
  [ ! -e /etc/fstab ] || edit_file /etc/fstab -E 's/^\s*[^#[:space:]]\S*\s+\S+\s+swap\b/#slipway# &/'
  # systemd also finds swap partitions and zram by itself.
  note /etc/systemd/system/swap.target
  ln -sfn /dev/null /etc/systemd/system/swap.target
  systemctl daemon-reload
  active_swap | while read -r area; do swapoff "$(printf '%b' "${area//\\/\\0}")"; done
fi

# lend NAME PROGRAM [WORD]: makes one of the image's tools a command of the host.
lend() {
  printf '#!/bin/sh\nexec %s %s "$@"\n' "$home/$2" "${3:-}" | place_text "/usr/sbin/$1" 755
}

tools=$rootfs/libexec/host-tools
if ! command -v iptables >/dev/null; then
  place_folder "$tools"
  firewall=xtables-nft-multi
  "$home/$firewall" iptables -t nat -S >/dev/null 2>&1 || firewall=xtables-legacy-multi
  # iptables itself comes last, since it is what the check above looks for.
  for name in ip6tables{-save,-restore,} iptables{-save,-restore,}; do lend "$name" "$firewall" "$name"; done
fi
if ! command -v conntrack >/dev/null && [ -e "$tools/conntrack" ]; then
  place_folder "$tools"
  lend conntrack conntrack
fi
