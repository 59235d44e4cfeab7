# Writes the state files that a join would have left on the host, and restarts nothing.
[ ! -e "$state/joined" ] || exec rm -f "$state/adopting"

if $has_external_etcd; then touch "$state/external-etcd"; fi

# Kubespray keeps the keys in ssl, with pki as a link to it. Swapping the two keeps both paths valid.
if [ -L /etc/kubernetes/pki ] && [ "$(readlink -f /etc/kubernetes/pki)" = "$other_pki" ]; then rm /etc/kubernetes/pki; fi
if [ ! -e /etc/kubernetes/pki ] && [ -d "$other_pki" ]; then
  touch "$state/links-pki"
  mv -T "$other_pki" /etc/kubernetes/pki
fi
if [ -e "$state/links-pki" ] && [ ! -e "$other_pki" ]; then ln -s pki "$other_pki"; fi

# Kubespray's kubelet takes its settings from files of its own. They move to kubeadm's, which an upgrade keeps.
own_config=/etc/kubernetes/kubelet-config.yaml
if [ -f "$own_config" ] && [ ! -L "$own_config" ] && grep -qsF -- "--config=$own_config" /etc/kubernetes/kubelet.env; then
  process=$(systemctl show --property MainPID --value kubelet)
  [ "$process" != 0 ] || fail "the kubelet is not running; start it"
  flags=$(tr '\0' '\n' <"/proc/$process/cmdline" | sed -E '1d; /^--(config|kubeconfig|bootstrap-kubeconfig)=/d' | tr '\n' ' ')
  put_file /var/lib/kubelet/kubeadm-flags.env 644 "KUBELET_KUBEADM_ARGS=\"${flags% }\""$'\n'
  put_file /var/lib/kubelet/config.yaml 644 "$(<"$own_config")"$'\n'
  ln -sfn /var/lib/kubelet/config.yaml "$own_config"
fi

setting() {
  { grep -ohsP -- "$1" "${@:2}" || true; } | sed -n 1p
}
socket=$(setting '--container-runtime-endpoint[= ]\K[^ "]+' /var/lib/kubelet/kubeadm-flags.env /etc/{default,sysconfig}/kubelet)
socket=${socket:-$(setting '^"?containerRuntimeEndpoint"?: "?\K[^ "]+' /var/lib/kubelet/{instance-config,config}.yaml)}
claim runtime /etc/sealerio/cri/socket-path
put_file /etc/sealerio/cri/socket-path 644 "${socket:-$usual_socket}"
put_file "$state/runtime" 600 adopted

# The node's files in these folders are removed when it leaves, though they were there before Slipway.
folders=(/etc/kubernetes /var/lib/kubelet /etc/cni/net.d /var/lib/cni)
if $as_master && runs_etcd; then folders+=("$etcd_data"); fi
claim kube "${folders[@]}"
for folder in "${folders[@]}"; do
  if [ -e "$folder" ]; then printf '%s\0' "$folder" "$folder/lost+found" >"$(claim_note kube "$folder")/existing"; fi
done

# Its firewall chains and links are removed too. Routes stay, since the pod range may not be the Clusterfile's.
note_network
for note in "${firewalls[@]}" links ipsets; do : >"$state/network/$note"; done
sed -i '\|/netns/cni-|d' "$state/network/mounts"

# sealer's registry has a self-signed certificate that every node trusts, so it serves as the CA.
if $keeps_replica; then
  [ -d "$rootfs/registry/docker" ] || fail "port $port is in use, and not by a registry in $rootfs/registry; correct spec.dataRoot or the registry's port"
  if [ -e "$rootfs/certs/$domain.key" ]; then
    put_file "$state/registry-ca.crt" 644 "$(<"$rootfs/certs/$domain.crt")"$'\n'
    put_file "$state/registry-ca.key" 600 "$(<"$rootfs/certs/$domain.key")"$'\n'
  fi
  put_file "$state/registry" 600 "$domain"
fi

record_files "${node_settings[@]}"
if $as_master && [ ! -e "$root_kubeconfig" ]; then
  claim kube /root/.kube/cache
  ensure_root_kubeconfig
fi

put_file "$state/kubelet-config" 600 "$kubelet_config"
put_file "$state/kubelet-arguments" 600 "$kubelet_arguments"
touch "$state/kube"
flush
put_file "$state/joined" 600 "$operation"
sync_files "$state/joined" "$state"
rm -f "$state/adopting"
