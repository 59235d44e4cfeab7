# Writes the security profile's files that the host lacks. A file that is there stays, since it is the owner's to edit.
# $hardening_files holds pairs of a path and a content.
set -- "${hardening_files[@]}"
while [ $# -gt 0 ]; do
  if [ ! -s "$1" ]; then
    write_file kube "$1" 600 "$2"
    [[ $1 != /etc/systemd/* ]] || is_unit_changed=true
  fi
  shift 2
done

if [ -n "$audit_folder" ]; then
  # The log is evidence, and stays when the host leaves. Only folders that are still empty go.
  for folder in "${audit_folder%/*}" "$audit_folder"; do
    [ -d "$folder" ] || printf '%s\0' "$folder" >>"$state/new-folders"
  done
  # shellcheck disable=SC2174 # The parent folder is not meant to be private.
  mkdir -p -m 700 -- "$audit_folder"
fi

if [ -n "$serving_key" ]; then
  # The kubelet serves these two files if they exist, and otherwise signs a certificate by itself.
  # A host that loses power here is left without a certificate, which a plan sees, and never with another key's.
  rm -f /var/lib/kubelet/pki/kubelet.crt
  put_file /var/lib/kubelet/pki/kubelet.key 600 "$serving_key"
  put_file /var/lib/kubelet/pki/kubelet.crt 600 "# Issued by Slipway"$'\n'"$serving_certificate"
fi
