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
    [[ $name != *etcd* ]] || runs_etcd || continue
    print_certificate "$name" "/etc/kubernetes/pki/$name.crt"
  done
  for name in {admin,super-admin,controller-manager,scheduler,kubelet}.conf; do
    print_certificate "$name" "/etc/kubernetes/$name"
  done
  print_certificate kubelet /var/lib/kubelet/pki/kubelet-client-current.pem
  # No client checks the serving certificate that a kubelet signs by itself, so its expiry does not matter.
  if [ -s /var/lib/kubelet/pki/kubelet.key ] && has_line /var/lib/kubelet/pki/kubelet.crt "# Issued by Slipway"; then
    print_certificate kubelet-serving /var/lib/kubelet/pki/kubelet.crt
  fi
}

# On each master, this folder holds the old and the new CA from the start of a rotation to its end.
ca_rotation=/etc/kubernetes/slipway-ca-rotation
first_ca=/etc/kubernetes/slipway-first-ca.crt
own_ca_stage=/etc/kubernetes/slipway-ca-stage

print_authority_facts() {
  set -- ca /etc/kubernetes/pki/ca.crt first-ca "$first_ca" old-ca "$ca_rotation/old.crt" new-ca "$ca_rotation/new.crt"
  while [ $# -gt 0 ]; do
    [ ! -s "$2" ] || echo "$1=$(sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$2" | base64 -w0)"
    shift 2
  done
  [ ! -s /etc/kubernetes/pki/ca.key ] || echo "ca-key=yes"
  [ ! -s "$ca_rotation/completed" ] || echo "ca-completed-stage=$(<"$ca_rotation/completed")"
  [ ! -s "$own_ca_stage" ] || echo "ca-own-stage=$(<"$own_ca_stage")"
}
