# Prints NAME=VALUE lines, and changes nothing.
echo "hostname=$(uname -n)"
echo "machine=$(uname -m)"
echo "machine-id=$(cat /etc/machine-id 2>/dev/null)"
[ ! -d /run/systemd/system ] || echo "systemd=yes"
for tool in tar gzip sha256sum base64 flock setsid timeout find xargs grep sed awk ip mountpoint; do
  command -v "$tool" >/dev/null || echo "missing=$tool"
done
if command -v ip >/dev/null; then
  ip -o address show | while read -r _ _ _ address _; do echo "address=${address%/*}"; done
fi
if [ -e "$state/owner" ]; then
  while IFS= read -r line; do echo "owner-$line"; done <"$state/owner"
fi
[ ! -e "$state/joined" ] || echo "joined=yes"
[ ! -s /etc/kubernetes/admin.conf ] || echo "admin-config=yes"
for file in /etc/kubernetes/{kubelet.conf,admin.conf,pki/ca.crt} /etc/kubernetes/manifests/*.yaml \
  /var/lib/kubelet/config.yaml /var/lib/etcd/member /var/lib/k0s/pki /var/lib/rancher/{k3s,rke2}/agent; do
  [ ! -e "$file" ] || echo "kubernetes-file=$file"
done
print_cluster_lock
