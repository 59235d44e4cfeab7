# Makes the node trust the CAs in $bundle, puts its new certificates in place, and restarts what has read the old ones.

# with_data FIELD PEM: copies a kubeconfig from standard input, with another value in that field.
with_data() {
  field=$1: value=$(printf %s "$2" | base64 -w0) awk '
    $1 == ENVIRON["field"] && ENVIRON["value"] != "" { $0 = substr($0, 1, index($0, ":")) " " ENVIRON["value"] } 1'
}

# with_pem PEM: copies a file from standard input, with this certificate in the place of its own. A key in it stays.
with_pem() {
  pem=$1 awk '
    /BEGIN CERTIFICATE/ { if (!is_placed++) printf "%s", ENVIRON["pem"]; is_inside = 1 }
    !is_inside
    /END CERTIFICATE/ { is_inside = 0 }'
}

# The digests of an earlier release's host can only be inferred before its files are rewritten.
record_files
note_admin_credentials
[ -e "$first_ca" ] || put_file "$first_ca" 644 "$first"

# $reissued holds a path, a certificate and a key for each. The key is empty if it stays.
set -- ${reissued[@]+"${reissued[@]}"}
while [ $# -gt 0 ]; do
  case $1 in
    *.conf) content=$(with_data client-certificate-data "$2" <"$1" | with_data client-key-data "$3") ;;
    *) content=$(with_pem "$2" <"$1") ;;
  esac
  # The key comes first: while the certificate is the old one, another attempt makes both anew.
  if [[ $1 == *.crt && -n $3 ]]; then replace_files "${1%.crt}.key" "$3" "$1" "$content"; else replace_files "$1" "$content"; fi
  shift 3
done

for file in /etc/kubernetes/{admin,super-admin,controller-manager,scheduler,kubelet}.conf; do
  [ -s "$file" ] || continue
  content=$(with_data certificate-authority-data "$bundle" <"$file")
  replace_files "$file" "$content"
done
update_root_kubeconfig

[ -z "$signing_key" ] || replace_files "$pki/ca.key" "$signing_key"
[ -z "$signing_certificate" ] || put_file "$signing_ca" 600 "$signing_certificate"
# A plan takes a host with the right ca.crt for one that is up to date, so that file comes last.
flush
replace_files "$pki/ca.crt" "$bundle"
flush

if $as_master; then
  flag='^\( *- --cluster-signing-cert-file=\)'
  if [ -n "$signing_certificate" ]; then
    restart_control_plane "s|$flag$pki/ca.crt\$|\1$signing_ca|"
  else
    restart_control_plane "s|$flag$signing_ca\$|\1$pki/ca.crt|"
    rm -f "$signing_ca"
  fi
fi
systemctl restart kubelet
