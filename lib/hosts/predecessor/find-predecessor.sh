# Finds what an earlier installer has left on a host. These functions change nothing.

sealer_mark='#hostalias-set-by-sealer'
# sealer and sealos give their balancer this address, unless the hosts file says otherwise.
usual_lvscare_address=10.103.97.2

# Prints the tool and the path of each static pod that balances between the masters.
print_balancers() {
  local folder=/etc/kubernetes/manifests name
  for name in kube-lvscare reg-lvscare; do [ ! -e "$folder/$name.yaml" ] || echo "sealer $folder/$name.yaml"; done
  for name in sealos sealyun; do [ ! -e "$folder/kube-$name-lvscare.yaml" ] || echo "sealos $folder/kube-$name-lvscare.yaml"; done
  # An owner's load balancer may have one of these names too, so the content decides.
  for name in nginx-proxy haproxy; do
    ! grep -qsE 'k8s-app: "?kube-(nginx|haproxy)' "$folder/$name.yml" || echo "Kubespray $folder/$name.yml"
  done
  ! grep -qsF /etc/kubekey/haproxy "$folder/haproxy.yaml" || echo "KubeKey $folder/haproxy.yaml"
}

print_predecessor() {
  if grep -qsF "$sealer_mark" /etc/hosts; then
    echo sealer
  elif [ -d /var/lib/sealos ]; then
    echo sealos
  elif grep -qsF '# kubekey hosts' /etc/hosts; then
    echo KubeKey
  elif [ -e /etc/kubernetes/kubelet.env ]; then
    echo Kubespray
  else
    print_balancers | sed -n '1s/ .*//p'
  fi
}

# print_foreign_hosts_lines NAME...: prints the number and the address of each line that gives only these names.
print_foreign_hosts_lines() {
  awk -v names=" $* " '/ # slipway:/ { next } { sub(/#.*/, "") }
    NF > 1 { for (field = 2; field <= NF; field++) if (!index(names, " " $field " ")) next; print NR, $1 }' /etc/hosts
}

# Prints the programs that are connected to this host's balancer, each once.
print_balancer_clients() {
  local address
  [ -n "$(print_balancers)" ] || return 0
  {
    print_foreign_hosts_lines "$api_name" | cut -d' ' -f2
    printf '%s\n' "$usual_lvscare_address" 127.0.0.1 ::1
  } | while read -r address; do
    # A master's own API server has the port on all its addresses.
    if [ -e /etc/kubernetes/manifests/kube-apiserver.yaml ] && [ "$address" != "$usual_lvscare_address" ]; then continue; fi
    if [[ $address == *:* ]]; then address="[$address]"; fi
    ss -Htnp state established dst "$address:6443" 2>/dev/null || true
  done | sed -n 's/.*users:(("\([^"]*\)".*/\1/p' | sort -u
}

# Prints the client that runs sealer's registry as a container.
print_sealer_registry_client() {
  local client
  for client in docker nerdctl; do
    if timeout 10 "$client" inspect sealer-registry >/dev/null 2>&1; then echo "$client" && return; fi
  done
}

runs_sealos_registry() {
  [ -d /var/lib/sealos ] && [ -e /etc/registry/registry_config.yml ] && systemctl is-enabled --quiet registry 2>/dev/null
}

# Sets old_registry to its folder, its name, and whether it asks for a login, or to nothing if none runs here.
# shellcheck disable=SC2034 # The scripts that include this one read the variable.
find_old_registry() {
  local folder name has_login=
  old_registry=()
  if runs_sealos_registry; then
    folder=$(sed -n 's/^ *rootdirectory: *"\?\([^"]*\)"\?$/\1/p' /etc/registry/registry_config.yml)
    name=$(sed -n 's|^address: *"\?https\?://\([^:/"]*\).*|\1|p' /etc/image-cri-shim.yaml 2>/dev/null || true)
    ! grep -q '^ *htpasswd:' /etc/registry/registry_config.yml || has_login=yes
    old_registry=("${folder:-/var/lib/registry}" "${name:-sealos.hub}" "$has_login")
  elif [ ! -e "$state/registry" ] && [ "$(print_predecessor)" = sealer ] && [ -n "$(print_sealer_registry_client)" ]; then
    folder=$("$(print_sealer_registry_client)" inspect sealer-registry | grep -oP '"Source": *"\K[^"]*/registry(?=/?")' | sed -n 1p || true)
    [ -n "$folder" ] || return 0
    name=$(find "${folder%/*}/certs" -name '*.key' -printf '%f\n' 2>/dev/null | sed -n '1s/\.key$//p' || true)
    [ ! -s "${folder%/*}/etc/registry_htpasswd" ] || has_login=yes
    old_registry=("$folder" "${name:-sea.hub}" "$has_login")
  fi
}
