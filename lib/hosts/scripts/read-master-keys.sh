# On a master of kubeadm, prints NAME=VALUE lines about Slipway's encryption keys. It prints their names, and no key.
if [ -s /etc/kubernetes/pki/sa.key ]; then
  if [ ! -s "$key_file" ]; then
    echo "key-file=missing"
  elif [ "$(head -n 1 "$key_file")" = "# $(tail -n +2 "$key_file" | sha256sum | cut -c1-64)" ]; then
    echo "key-file=intact"
    sed -En 's/^ *- name: /key-name=/p; s/^ *- identity: .*/key-name=identity/p' "$key_file"
  else
    echo "key-file=edited"
  fi
  if [ -s /etc/kubernetes/manifests/kube-apiserver.yaml ] &&
    [ "$(static_pod_flag kube-apiserver encryption-provider-config | tail -n 1)" != "$key_file" ]; then
    echo "key-file-unused=yes"
  fi
  [ ! -e "$keys_await_restart" ] || echo "key-file-awaits-restart=yes"
fi
