# Wipes what an earlier attempt has left, and installs the programs.
if [ -e "$state/kube" ]; then
  wipe_node
fi
claim kube /etc/kubernetes /var/lib/kubelet /etc/cni /var/lib/cni /usr/libexec/kubernetes
if $has_external_etcd; then touch "$state/external-etcd"; else rm -f "$state/external-etcd"; fi
if $as_master && runs_etcd; then claim kube "$etcd_data"; fi
if $as_master; then claim kube /root/.kube/cache; fi
# The kubelet takes a disk's lost+found for the logs of a pod that is gone, and removes it.
[ ! -d /var/log/pods/lost+found ] || touch "$state/pod-logs-had-lost+found"
note_network
touch "$state/kube"
flush
run_image_script init-kube.sh
# A kubelet without this folder logs an error every second, and is slow to notice when it appears.
mkdir -p /etc/kubernetes
# shellcheck disable=SC2174 # The parent folder exists.
mkdir -p -m 700 /etc/kubernetes/manifests
if [ "$certificates_folder" = "$other_pki" ] && [ ! -e "$other_pki" ]; then
  mkdir -p /etc/kubernetes/pki
  ln -sfn pki "$other_pki"
fi

if $as_master && [ -e "$rootfs/statics/audit-policy.yml" ]; then
  # A policy that the owner has put there takes precedence over the image's.
  [ -e "$audit_policy" ] || write_file kube "$audit_policy" 644 "$(<"$rootfs/statics/audit-policy.yml")"$'\n'
fi

if [ -n "$etcd_seed" ]; then
  (umask 077 && mkdir -p -- "$etcd_data")
  cp -a -- "$etcd_seed/member" "$etcd_data"
  # etcd's data may be on a disk of its own, which `flush` does not sync.
  sync -f -- "$etcd_data"
fi
