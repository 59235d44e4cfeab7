#!/bin/sh
# The pod network of one node: a bridge for its own pods, and a route to every other node's range.
# Ranges come from the Nodes, so any IPv4 podSubnet works. All nodes must be on one link.
set -eu

# The metric marks our routes, so that the routes to nodes that have left can be found.
metric=4242
chain=CNI-POD-NETWORK
account=/var/run/secrets/kubernetes.io/serviceaccount
fields='{.metadata.name} {.spec.podCIDR} {.status.addresses[?(@.type=="InternalIP")].address}'

export KUBECONFIG=/tmp/kubeconfig HOME=/tmp
cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: own
contexts: [{ name: own, context: { cluster: own, user: own } }]
users: [{ name: own, user: { tokenFile: $account/token } }]
clusters:
  - name: own
    cluster: { server: "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT", certificate-authority: $account/ca.crt }
END

write_cni_config() {
  link=$(ip -o -4 address show | awk -v own="$2/" 'index($4, own) == 1 { print $2; exit }')
  cat >/etc/cni/net.d/pod-network.new <<END
{
  "cniVersion": "0.4.0",
  "name": "pod-network",
  "plugins": [
    {
      "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
      "mtu": $(cat "/sys/class/net/$link/mtu" 2>/dev/null || echo 1500),
      "ipam": { "type": "host-local", "dataDir": "/var/lib/cni/networks", "ranges": [[{ "subnet": "$1" }]] }
    },
    { "type": "portmap", "capabilities": { "portMappings": true } }
  ]
}
END
  if cmp -s /etc/cni/net.d/pod-network.new /etc/cni/net.d/10-pod-network.conflist; then
    rm /etc/cni/net.d/pod-network.new
  else
    mv /etc/cni/net.d/pod-network.new /etc/cni/net.d/10-pod-network.conflist
  fi
}

# Pods keep their addresses among themselves, and use the node's towards everything else.
masquerade() {
  {
    printf '*nat\n:%s - [0:0]\n' "$chain"
    awk -v chain="$chain" '{ print "-A", chain, "-d", $2, "-j RETURN" }' /tmp/usable
    printf -- '-A %s -j MASQUERADE\nCOMMIT\n' "$chain"
  } | iptables-restore --wait --noflush
  iptables --wait -t nat -C POSTROUTING -s "$1" -j "$chain" 2>/dev/null ||
    iptables --wait -t nat -A POSTROUTING -s "$1" -j "$chain"
}

route() {
  awk -v own="$NODE_NAME" '$1 != own { print $2, $3 }' /tmp/usable | sort >/tmp/wanted
  ip route show | awk -v metric="$metric" '$NF == metric && $2 == "via" { print $1, $3 }' | sort >/tmp/present
  only_in /tmp/present /tmp/wanted | while read -r range _; do ip route delete "$range" metric "$metric"; done
  only_in /tmp/wanted /tmp/present | while read -r range address; do
    ip route replace "$range" via "$address" metric "$metric" || echo "cannot route $range to $address" >&2
  done
}

only_in() {
  awk -v other="$2" 'BEGIN { while ((getline line <other) > 0) seen[line] = 1 } !($0 in seen)' "$1"
}

# /tmp/nodes has a line for each Node: name, pod range, address. A new Node has only its name at first.
apply() {
  awk '$2 ~ /^[0-9.]+\/[0-9]+$/ && $3 != "" { print $1, $2, $3 }' /tmp/nodes >/tmp/usable
  own=$(awk -v own="$NODE_NAME" '$1 == own { print $2, $3 }' /tmp/usable)
  [ -n "$own" ] || return 0
  route
  masquerade "${own% *}"
  write_cni_config "${own% *}" "${own#* }"
  touch /tmp/ready
}

follow() {
  while read -r event name range address _; do
    line=$name${range:+ $range}${address:+ $address}
    if [ "$event" != DELETED ] && grep -qxF "$line" /tmp/nodes; then continue; fi
    echo "$event $line"
    awk -v name="$name" '$1 != name' /tmp/nodes >/tmp/nodes.new
    if [ "$event" != DELETED ]; then echo "$line" >>/tmp/nodes.new; fi
    mv /tmp/nodes.new /tmp/nodes
    apply
  done
}

trap 'exit 0' INT TERM
# Until kube-proxy has made its rules, a connection to the API's Service hangs. Short tries soon notice that they are there.
for _ in $(seq 40); do
  if timeout 0.3 nc "$KUBERNETES_SERVICE_HOST" "$KUBERNETES_SERVICE_PORT" -e /bin/true 2>/dev/null; then break; fi
  sleep 0.1
done
patience=5
while :; do
  if timeout "$patience" kubectl get nodes -o "jsonpath={range .items[*]}$fields{\"\\n\"}{end}" >/tmp/listed; then
    awk '{ NF = NF > 3 ? 3 : NF; $1 = $1; print }' /tmp/listed >/tmp/nodes
    apply
    # The time limit makes the loop list the Nodes again now and then, which also repairs routes that someone removed.
    timeout 120 kubectl get nodes --watch --output-watch-events \
      -o "jsonpath={.type} $(echo "$fields" | sed 's/{\./{.object./g'){\"\\n\"}" | follow &
    wait $! || true
  elif [ $? -ge 124 ] && [ "$patience" -lt 40 ]; then
    # On a busy machine, calls that are all cut short and begun again would keep it busy for good.
    patience=$((patience * 2))
  fi
  sleep 1
done
