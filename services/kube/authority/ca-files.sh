pki=/etc/kubernetes/pki
# The controller manager refuses a signing certificate that has another beside it, as ca.crt does during a rotation.
signing_ca=$pki/slipway-signing-ca.crt

# replace_files PATH CONTENT...: follows links, and keeps the files' modes and owners. The renames come last, and
# together, so that a power cut is unlikely to part a key from its certificate.
replace_files() {
  local file targets=()
  while [ $# -gt 0 ]; do
    file=$(readlink -f -- "$1")
    cp -aT -- "$file" "$file.slipway-new"
    printf '%s\n' "${2%$'\n'}" >"$file.slipway-new"
    sync_files "$file.slipway-new"
    targets+=("$file")
    shift 2
  done
  for file in "${targets[@]}"; do mv -fT -- "$file.slipway-new" "$file"; done
}
