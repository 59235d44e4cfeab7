# The configuration holds the join token.
trap 'rm -f /etc/kubernetes/kubeadm.yaml /etc/kubernetes/slipway-{discovery.conf,node.yaml}' EXIT
set -- "${files[@]}"
while [ $# -gt 0 ]; do
  if [[ $1 == *.crt ]]; then mode=644; else mode=600; fi
  if [[ " ${node_credentials[*]} " == *" $1 "* || $1 == /etc/kubernetes/kubeadm.yaml || $1 == /etc/kubernetes/slipway-* ]]; then
    put_file "$1" "$mode" "$2"
  elif [ ! -e "$1" ]; then
    # A file that the owner has put there stays: an encryption configuration may have newer keys.
    write_file kube "$1" "$mode" "$2"
  fi
  shift 2
done

# kubeadm requires these folders to be empty, but they may hold the owner's static pods or snapshots.
# kubeadm refuses a list of ignored checks that has both `all` and a name.
if ! grep -qixE ' *- "?all"?' /etc/kubernetes/kubeadm.yaml; then
  for folder in /etc/kubernetes/manifests "$etcd_data"; do
    if [ -e "$folder/member" ] || [ -z "$(ls -A -- "$folder" 2>/dev/null)" ]; then continue; fi
    waivers+=("--ignore-preflight-errors=DirAvailable-${folder//\//-}")
  done
fi

# skips PHASE: succeeds if the Clusterfile skips this phase of kubeadm, or the phase that it is a part of.
skips() {
  [[ " $skipped_phases " == *" $1 "* || " $skipped_phases " == *" ${1%/*} "* ]]
}

# kubeadm pulls through Docker's own client, if that is the runtime.
export DOCKER_CONFIG=/.docker
