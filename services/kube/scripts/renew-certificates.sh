# with_certificate KUBECONFIG PEM: prints the file with another client certificate.
with_certificate() {
  sed "s|^\( *client-certificate-data:\).*|\1 $(printf %s "$2" | base64 -w0)|" "$1"
}

# The digests of an earlier release's host can only be inferred before its files are rewritten.
record_files
note_admin_credentials

# The keys are kept, so each file changes in one rename. $renewed holds pairs of a path and a certificate.
set -- "${renewed[@]}"
while [ $# -gt 0 ]; do
  file=$(readlink -f -- "$1")
  case $1 in
    *.conf) content=$(with_certificate "$file" "$2") ;;
    *) content=$2$(sed '/BEGIN CERTIFICATE/,/END CERTIFICATE/d' "$file") ;;
  esac
  put_file "$file" "$(stat -c %a -- "$file")" "${content%$'\n'}"$'\n'
  shift 2
done
update_root_kubeconfig
flush
if $as_master; then restart_control_plane; fi
