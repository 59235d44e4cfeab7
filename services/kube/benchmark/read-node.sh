# Prints NAME=VALUE lines about what runs on the node, and changes nothing.
declare -A process_of=()
for component in kube-{apiserver,controller-manager,scheduler} etcd kubelet; do
  # Only the masters that kubeadm gave an etcd member have its manifest. Any other etcd is the owner's.
  [[ $component != etcd || -e /etc/kubernetes/manifests/etcd.yaml ]] || continue
  process=$(component_process "$component" | tail -n 1)
  [ -n "$process" ] || continue
  process_of[$component]=$process
  echo "command=$component $(base64 -w0 "/proc/$process/cmdline")"
done

# running_flag COMPONENT FLAG: prints the flag's value, whether `=` or a space comes before it.
running_flag() {
  [ -n "${process_of[$1]:-}" ] || return 0
  tr '\0' '\n' <"/proc/${process_of[$1]}/cmdline" | sed -n -e "s/^--$2=//p" -e "/^--$2\$/ { n; p; }" | tail -n 1
}

# print_modes KIND PATH...
print_modes() {
  local path
  for path in "${@:2}"; do
    [ ! -e "$path" ] || stat -Lc "file=$1 %a %U:%G %n" -- "$path"
  done
}

# print_read_by COMPONENT FLAG: prints the file that the flag names, as the component's container sees it.
print_read_by() {
  local path
  path=/proc/${process_of[$1]:-0}/root$(running_flag "$1" "$2")
  [ ! -f "$path" ] || echo "content=$2 $(base64 -w0 "$path")"
}

for component in kube-{apiserver,controller-manager,scheduler} etcd; do
  print_modes "$component-manifest" "/etc/kubernetes/manifests/$component.yaml"
done
print_modes pod-network /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*kubeconfig
print_modes etcd-data "$(static_pod_flag etcd data-dir)"
print_modes admin-config /etc/kubernetes/{admin,super-admin}.conf
print_modes scheduler-config /etc/kubernetes/scheduler.conf
print_modes controller-manager-config /etc/kubernetes/controller-manager.conf
find -H /etc/kubernetes/pki ! -type l -printf 'file=pki %m %u:%g %p\n' 2>/dev/null || true

kubelet_settings=$(running_flag kubelet config)
client_ca=$(running_flag kubelet client-ca-file)
[ -n "$client_ca" ] || client_ca=$(sed -n 's/^ *clientCAFile: *//p' "${kubelet_settings:-/dev/null}" | tr -d '"')
print_modes kubelet-unit "$(systemctl show -p FragmentPath --value kubelet)" {/etc,/usr/lib}/systemd/system/kubelet.service.d/10-kubeadm.conf
print_modes kubelet-kubeconfig "$(running_flag kubelet kubeconfig)"
print_modes kubelet-settings "$kubelet_settings"
print_modes client-ca "$client_ca"
print_modes proxy-kubeconfig /var/lib/kube-proxy/kubeconfig{,.conf} /etc/kubernetes/{kube-,}proxy.conf

print_read_by kube-apiserver encryption-provider-config
print_read_by kube-apiserver admission-control-config-file
print_read_by kube-apiserver client-ca-file
print_read_by etcd trusted-ca-file
ss -Hltnp | awk '/"kube-proxy"/ && $4 ~ /:10249$/ { print "proxy-metrics=" $4 }'
