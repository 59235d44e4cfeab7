# Prints NAME=VALUE lines, and changes nothing.
echo "hostname=$(uname -n)"
echo "clock=$(date +%s.%N)"
echo "machine=$(uname -m)"
echo "machine-id=$(cat /etc/machine-id 2>/dev/null)"
[ ! -d /run/systemd/system ] || echo "systemd=yes"
if command -v ip >/dev/null; then
  ip -o address show | while read -r _ _ _ range _; do echo "address=${range%/*}"; done
  { for family in -4 -6; do ip "$family" route show table all default || true; done; ip -4 route; ip -6 route; } 2>/dev/null |
    sed -n '1,200s/^\(default\|[0-9a-f.:]*\/[0-9]*\) .*/route=\1/p' || true
fi
while read -r name amount _; do
  [ "$name" != MemTotal: ] || echo "memory-kib=$amount"
done </proc/meminfo
echo "cpus=$(nproc)"
{ read -r _ && read -r _ && echo "swap=yes"; } </proc/swaps || true
[ "$(getenforce 2>/dev/null)" != Enforcing ] || echo "setting=selinux"
if systemctl is-active --quiet NetworkManager 2>/dev/null; then echo "setting=networkmanager"; fi
print_defences
for table in /proc/net/tcp /proc/net/tcp6; do
  [ -e "$table" ] || continue
  { grep -F ' 0A ' "$table" || true; } | while read -r _ socket _; do echo "port=$((16#${socket#*:}))"; done
done
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  echo "cgroup-version=2"
  echo "controllers=$(</sys/fs/cgroup/cgroup.controllers)"
else
  echo "cgroup-version=1"
  list_mounts | while read -r _ _ type options _; do
    [ "$type" != cgroup ] || echo "controllers=${options//,/ }"
  done
fi
if [ -e "$state/owner" ]; then
  while IFS= read -r line; do echo "owner-$line"; done <"$state/owner"
fi
[ ! -e "$state/joined" ] || echo "joined=yes"
[ ! -e "$state/adopting" ] || echo "adopting=yes"
[ ! -s /etc/kubernetes/admin.conf ] || echo "admin-config=yes"
for file in /etc/kubernetes/{kubelet.conf,admin.conf,pki/ca.crt} "${control_plane_manifests[@]}" \
  /var/lib/kubelet/config.yaml /var/lib/etcd/member /var/lib/k0s/pki /var/lib/rancher/{k3s,rke2}/agent; do
  [ ! -e "$file" ] || echo "kubernetes-file=$file"
done
print_cluster_lock
print_certificates
print_authority_facts
if ! runs_etcd; then
  echo "external-etcd=yes"
  print_certificate external-etcd-ca "$(static_pod_flag kube-apiserver etcd-cafile)"
  print_certificate external-etcd-client "$(static_pod_flag kube-apiserver etcd-certfile)"
fi
print_settings_facts
print_virtual_ip

rootfs=$(sed -n 's/^rootfs=//p' "$state/owner" 2>/dev/null || true)
if [ -n "$rootfs" ]; then
  print_certificate registry-ca "$state/registry-ca.crt"
  [ ! -e "$state/registry" ] || print_certificate registry "$rootfs/certs/$(<"$state/registry").crt"
  list_edited_files
  for file in ${edited_files[@]+"${edited_files[@]}"}; do echo "edited-file=${file//$'\n'/?}"; done
  {
    print_added_files
    for note in "$state/claims/rootfs"/*/path; do print_owners_entries "${note%/path}"; done
  } | tr '\n\0' '?\n' | sed -n '1,100s/^/added-file=/p'
fi

tag_of() {
  sed -n 's/^ *image: [^@]*:\([^:@]*\)\(@.*\)\{0,1\}$/\1/p' "/etc/kubernetes/manifests/$1.yaml" 2>/dev/null || true
}
echo "api-server-version=$(tag_of kube-apiserver)"
echo "etcd-version=$(tag_of etcd)"
if [ -s /etc/kubernetes/manifests/kube-apiserver.yaml ]; then
  profile=$(sed -En 's/^[ -]*name: slipway-(hardened|restricted)$/\1/p' /etc/kubernetes/manifests/kube-apiserver.yaml | tail -n 1)
  echo "security-profile=${profile:-none}"
fi
echo "image=$(cat "$state/image" 2>/dev/null)"
[ -e "$state/joined" ] || exit 0
echo "endpoints=$(cat "$state/endpoints" 2>/dev/null)"
echo "registry-settings=$(cat "$state/registry-settings" 2>/dev/null)"
echo "restored-at=$(cat /etc/kubernetes/slipway-restored-at 2>/dev/null)"
if [ -d "$state/snapshots" ]; then
  echo "snapshot-timer=$(systemctl is-active --quiet slipway-snapshot.timer && cat "$state/snapshots/settings" 2>/dev/null || echo stopped)"
  [ ! -e "$state/snapshots/failed" ] || echo "snapshot-failed=yes"
  echo "unencrypted-snapshot-folder=$(print_unencrypted_snapshot_folder)"
fi
has_node_files || echo "broken=node-files"
[ -d "$rootfs/scripts" ] || echo "broken=rootfs"
socket=$(cri_socket)
socket=${socket#unix://}
# dockershim is a part of the kubelet, so Docker's own socket is checked instead.
socket=${socket/dockershim/docker}
# Only a listening socket has these flags. Its path may be spelled through /var/run.
grep -q " 00010000 .*${socket#/var}\$" /proc/net/unix || echo "broken=container-runtime"
api_address=$(awk '/ # slipway:api$/ { print $1; exit }' /etc/hosts)
if [ -z "$api_address" ] || { [ "$api_address" = 127.0.0.1 ] && ! listens 127.0.0.1 "$proxy_port"; }; then
  echo "broken=api-proxy"
fi
role=$(k0s_role)
if [ -n "$role" ]; then unit=k0s$role; else unit=kubelet; fi
systemctl is-active --quiet "$unit" || echo "broken=kubelet"
