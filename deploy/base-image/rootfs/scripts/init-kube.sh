#!/bin/bash
# Installs kubeadm, kubectl and the kubelet. It never restarts a kubelet: kubeadm, or an upgrade, does that.
part=kube
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

for program in "$rootfs/bin"/*; do place "$program" "/usr/bin/${program##*/}" 755; done

# Either module may be built in, or be loaded by the machine that a container runs on.
grep -qw overlay /proc/filesystems || modprobe overlay
[ -e /proc/sys/net/bridge ] || modprobe br_netfilter
printf '%s\n' overlay br_netfilter | place_text /etc/modules-load.d/slipway-kubernetes.conf 644

switched_on=(net/ipv4/ip_forward net/bridge/bridge-nf-call-iptables)
if [ "${HostIPFamily:-4}" = 6 ]; then switched_on+=(net/ipv6/conf/all/forwarding net/bridge/bridge-nf-call-ip6tables); fi
note_settings "${switched_on[@]}"
for setting in "${switched_on[@]}"; do echo 1 >"/proc/sys/$setting"; done
# The name sorts after 99-sysctl.conf, in which Kylin and openEuler turn forwarding off.
printf '%s = 1\n' "${switched_on[@]}" | place_text /etc/sysctl.d/99-zz-slipway-kubernetes.conf 644
# The kubelet and kube-proxy change these settings by themselves.
note_settings vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes} \
  net/ipv4/conf/all/route_localnet net/netfilter/nf_conntrack_{max,tcp_timeout_established,tcp_timeout_close_wait}

# kube-proxy's pod mounts this folder, which creates it on a host without modules.
note_shared /lib/modules

install_unit kubelet <"$rootfs/etc/kubelet.service"
sync -f /usr/bin
