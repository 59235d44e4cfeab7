# print_certificate NAME FILE: of a PEM file or a kubeconfig, and never a key.
print_certificate() {
  local data
  [ -s "$2" ] || return 0
  case $2 in
    *.conf) data=$(sed -n 's/^ *client-certificate-data: *//p' "$2") ;;
    *) data=$(sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$2" | base64 -w0) ;;
  esac
  [ -z "$data" ] || echo "certificate=$1 $data $2"
}

print_certificates() {
  local name
  for name in ca apiserver apiserver-etcd-client apiserver-kubelet-client front-proxy-{ca,client} \
    etcd/{ca,server,peer,healthcheck-client}; do
    print_certificate "$name" "/etc/kubernetes/pki/$name.crt"
  done
  for name in {admin,super-admin,controller-manager,scheduler,kubelet}.conf; do
    print_certificate "$name" "/etc/kubernetes/$name"
  done
  print_certificate kubelet /var/lib/kubelet/pki/kubelet-client-current.pem
}
