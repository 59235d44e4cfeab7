if [ -e "$state/kube" ]; then
  wipe_node
fi
claim kube /etc/kubernetes /var/lib/kubelet /etc/cni /var/lib/cni /usr/libexec/kubernetes
if $as_master; then claim kube "$etcd_data" /root/.kube/{config,cache}; fi
note_network
touch "$state/kube"
flush
run_image_script init-kube.sh

if $as_master && [ -e "$rootfs/statics/audit-policy.yml" ]; then
  install -D -m 644 -- "$rootfs/statics/audit-policy.yml" /etc/kubernetes/audit-policy.yml
fi
# The configuration holds the join token.
trap 'rm -f /etc/kubernetes/kubeadm.yaml /etc/kubernetes/slipway-discovery.conf' EXIT
set -- "${files[@]}"
while [ $# -gt 0 ]; do
  case $1 in
    /etc/kubernetes/*.crt) put_file "$1" 644 "$2" ;;
    /etc/kubernetes/pki/*.key | /etc/kubernetes/pki/sa.pub | /etc/kubernetes/kubeadm.yaml | /etc/kubernetes/slipway-*)
      put_file "$1" 600 "$2"
      ;;
    # An encryption configuration that the owner has put there may have newer keys.
    *) [ -e "$1" ] || { claim kube "$1" && put_file "$1" 600 "$2"; } ;;
  esac
  shift 2
done

if [ -n "$etcd_seed" ]; then
  (umask 077 && mkdir -p -- "$etcd_data")
  cp -a -- "$etcd_seed/member" "$etcd_data"
fi
# kubeadm pulls through Docker's own client, if that is the runtime.
DOCKER_CONFIG=/.docker kubeadm "${arguments[@]}" --config /etc/kubernetes/kubeadm.yaml

if $as_master && [ ! -e /root/.kube/config ]; then
  install -D -m 600 /etc/kubernetes/admin.conf /root/.kube/config
fi
cp /var/lib/kubelet/config.yaml "$state/kubelet-config"
put_file "$state/kubelet-arguments" 600 "$kubelet_arguments"
rm -f "$state/kubelet-config.edited"
flush
# Without this marker, a later run would take the node for half-made and wipe it.
put_file "$state/joined" 600 "$operation"
sync "$state/joined" "$state"
