#!/bin/bash
# by-the-book.sh FUNCTION ARGUMENT...: what a competent operator would script with OpenSSH and kubeadm's manual.
# MASTERS and WORKERS list addresses. LAYERS and REGISTRY_LAYERS list the image's files.
set -euo pipefail
rootfs=/opt/rootfs
first=${MASTERS%% *}
lenient=--ignore-preflight-errors=SystemVerification,NumCPU,Mem

on() {
  ssh -F none -i "$BENCH_KEY" -o BatchMode=yes -o StrictHostKeyChecking=accept-new -o LogLevel=error \
    -o UserKnownHostsFile="$SLIPWAY_HOME/known_hosts" -o ControlMaster=auto -o ControlPersist=5 \
    -o ControlPath="$SLIPWAY_HOME/ssh-%h" "root@$1" "export KUBECONFIG=/etc/kubernetes/admin.conf; set -e; $2"
}

# on_all HOSTS FUNCTION ARGUMENT...
on_all() {
  local host job jobs=()
  for host in $1; do
    "$2" "$host" "${@:3}" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job"; done
}

copy() {
  local layer layers=${LAYERS:?}
  [ "$1" != "$first" ] || layers+=" $REGISTRY_LAYERS"
  for layer in $layers; do
    # shellcheck disable=SC2094 # The layer is only read.
    on "$1" "mkdir -p $rootfs; tar x$([ "$(head -c2 "$layer" | od -An -tx1)" != " 1f 8b" ] || echo z) -C $rootfs" <"$layer"
  done
}

set_up() {
  copy "$1"
  on "$1" "echo '$first sea.hub' >>/etc/hosts
    if [ -e $rootfs/scripts/docker.sh ]; then
      sed -i '1a \"insecure-registries\": [\"sea.hub:5000\"],' $rootfs/etc/daemon.json
      bash $rootfs/scripts/docker.sh
    else
      mkdir -p /etc/containerd/certs.d/sea.hub:5000
      echo '[host.\"http://sea.hub:5000\"]' >/etc/containerd/certs.d/sea.hub:5000/hosts.toml
      bash $rootfs/scripts/containerd.sh
    fi
    bash $rootfs/scripts/init-kube.sh
    [ $1 != $first ] || HostIP=$1 bash $rootfs/scripts/init-registry.sh 5000 $rootfs/registry sea.hub"
}

install() {
  local join key master
  on_all "$MASTERS $WORKERS" set_up
  key=$(on "$first" "kubeadm certs certificate-key")
  on "$first" "sed -e '/^kind: ClusterConfiguration/a controlPlaneEndpoint: $first:6443\nimageRepository: sea.hub:5000' \
      -e '/^kind: InitConfiguration/a certificateKey: $key' -e '/^dns:/a \  imageRepository: sea.hub:5000/coredns' \
      $rootfs/etc/kubeadm.yml >kubeadm.yml
    kubeadm init --config kubeadm.yml --upload-certs
    kubectl apply -f \$(find $rootfs -name pod-network.yaml)"
  join=$(on "$first" "kubeadm token create --print-join-command")
  for master in ${MASTERS#"$first"}; do on "$master" "$join $lenient --control-plane --certificate-key $key"; done
  on_all "$WORKERS" on "$join $lenient"
  prove_network "$MASTERS $WORKERS"
  await_cluster
}

add_worker() {
  set_up "$1"
  on "$1" "$(on "$first" "kubeadm token create --print-join-command") $lenient"
  prove_network "$1 $first"
  WORKERS+=" $1" await_cluster
}

upgrade() {
  local host name verb="apply $1 --yes --ignore-preflight-errors=SystemVerification"
  on_all "$MASTERS $WORKERS" copy
  for host in $MASTERS $WORKERS; do
    name=$(on "$host" "uname -n")
    on "$host" "install $rootfs/bin/kubeadm /usr/bin; kubeadm upgrade $verb"
    verb="node --ignore-preflight-errors=SystemVerification"
    kubectl_until_done "drain $name --ignore-daemonsets"
    on "$host" "install $rootfs/bin/kube{let,ctl} /usr/bin; systemctl daemon-reload; systemctl restart kubelet"
    kubectl_until_done "wait node/$name --for=jsonpath={.status.nodeInfo.kubeletVersion}=$1"
    kubectl_until_done "uncordon $name"
  done
  prove_network "$MASTERS $WORKERS"
  await_cluster
}

# prove_network HOSTS: the counterpart of the check that ends Slipway's operations. A pod on each host resolves a name
# and reaches the pod on the next host, and then the pods are removed.
prove_network() {
  local host pods='' container='{name: main, image: sea.hub:5000/library/busybox:lab, command: [sleep, "600"]}'
  for host in $1; do
    pods+="---"$'\n'"{apiVersion: v1, kind: Pod, metadata: {name: probe-${host##*.}, namespace: kube-system, labels: {app: probe}},"
    pods+=" spec: {nodeName: $(on "$host" "uname -n"), terminationGracePeriodSeconds: 1, tolerations: [{operator: Exists}],"
    pods+=" containers: [$container]}}"$'\n'
  done
  on "$first" "kubectl create -f -" <<<"$pods"
  kubectl_until_done "-n kube-system wait pods -l app=probe --for=condition=Ready"
  on "$first" "timeout 600 bash -s" <<'END'
mapfile -t pods < <(kubectl -n kube-system get pods -l app=probe -o 'jsonpath={range .items[*]}{.metadata.name} {.status.podIP}{"\n"}{end}')
for index in "${!pods[@]}"; do
  check="ping -c 1 -W 1 ${pods[index - 1]#* } && timeout 1 nslookup kubernetes.default.svc.cluster.local"
  until kubectl -n kube-system exec "${pods[index]% *}" -- sh -c "$check" </dev/null; do sleep 0.2; done &
done
wait
kubectl -n kube-system delete pods -l app=probe
END
}

# An API server restarts with its kubelet.
kubectl_until_done() {
  on "$first" "timeout 600 bash -c 'until kubectl $1; do sleep 0.2; done'"
}

# The end of every row, for both sides: all nodes are Ready, and DNS answers through its Service.
await_cluster() {
  on "$first" "timeout 600 unshare --mount bash -s" <<END
until [ "\$(kubectl get nodes --no-headers | grep -v ^absent | grep -cw Ready)" = $(wc -w <<<"$MASTERS $WORKERS") ]; do sleep 0.5; done
printf 'nameserver 10.96.0.10\noptions timeout:1 attempts:1\n' >/run/cluster-dns
mount --bind /run/cluster-dns /etc/resolv.conf
until getent ahostsv4 kubernetes.default.svc.cluster.local.; do sleep 0.2; done
END
}

then_await_cluster() {
  "$@"
  await_cluster
}

list_and_log_in() {
  "$@"
  on_all "$MASTERS $WORKERS" log_in
}

log_in() {
  ssh -F none -i "$BENCH_KEY" -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile="$SLIPWAY_HOME/known_hosts" "root@$1" true
}

# fan_out STEPS: on each of WORKERS.
fan_out() {
  # shellcheck disable=SC2329 # on_all calls it.
  steps() {
    for step in $(seq "$2"); do on "$1" "echo $step >>/var/log/steps"; done
  }
  on_all "$WORKERS" steps "$1"
}

"$@"
