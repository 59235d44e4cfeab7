# Wipes what an earlier try has left, and installs the programs.
if [ -e "$state/kube" ]; then
  wipe_node
fi
claim kube /etc/kubernetes /var/lib/kubelet /etc/cni /var/lib/cni /usr/libexec/kubernetes
if $as_master; then claim kube "$etcd_data" /root/.kube/{config,cache}; fi
note_network
touch "$state/kube"
flush
run_image_script init-kube.sh
# A kubelet without this folder logs an error every second, and is slow to notice when it comes.
mkdir -p /etc/kubernetes
mkdir -p -m 700 /etc/kubernetes/manifests

if $as_master && [ -e "$rootfs/statics/audit-policy.yml" ]; then
  install -D -m 644 -- "$rootfs/statics/audit-policy.yml" /etc/kubernetes/audit-policy.yml
fi

if [ -n "$etcd_seed" ]; then
  (umask 077 && mkdir -p -- "$etcd_data")
  cp -a -- "$etcd_seed/member" "$etcd_data"
fi
