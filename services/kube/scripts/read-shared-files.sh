# No leaf certificate: kubeadm would reuse another host's without checking its names.
paths=(/etc/kubernetes/pki/{{ca,front-proxy-ca,etcd/ca}.{crt,key},sa.{key,pub}})
encryption=$(static_pod_flag kube-apiserver encryption-provider-config)
for path in /etc/kubernetes/slipway-restored-at "$encryption"; do
  [ ! -e "$path" ] || paths+=("$path")
done
for path in "${paths[@]}"; do
  printf '%s\0' "$path"
  cat -- "$path"
  printf '\0'
done
