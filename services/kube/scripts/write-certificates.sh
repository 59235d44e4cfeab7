# with_certificate KUBECONFIG PEM: prints the file with another client certificate.
with_certificate() {
  sed "s|^\( *client-certificate-data:\).*|\1 $(printf %s "$2" | base64 -w0)|" "$1"
}

# write_certificates PATH PEM...: the keys are kept, so each file changes in one rename.
write_certificates() {
  local file content
  while [ $# -gt 0 ]; do
    file=$(readlink -f -- "$1")
    case $1 in
      *.conf) content=$(with_certificate "$file" "$2") ;;
      *) content=$2$(sed '/BEGIN CERTIFICATE/,/END CERTIFICATE/d' "$file") ;;
    esac
    put_file "$file" "$(stat -c %a -- "$file")" "${content%$'\n'}"$'\n'
    shift 2
  done
}
