pki=/etc/kubernetes/pki
# The controller manager refuses a signing certificate that has another beside it, as ca.crt does during a rotation.
signing_ca=$pki/slipway-signing-ca.crt

# replace_file PATH CONTENT: follows a link, and keeps the file's mode.
replace_file() {
  local file
  file=$(readlink -f -- "$1")
  put_file "$file" "$(stat -c %a -- "$file")" "${2%$'\n'}"$'\n'
}
