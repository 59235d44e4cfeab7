# Notes on a master that the whole cluster has been through $stage.
if [ "$stage" = finish ]; then
  # Renaming comes first, so that a power cut leaves no half of the folder that still looks like a rotation.
  remove_tree "$ca_rotation.new"
  [ ! -d "$ca_rotation" ] || mv -T "$ca_rotation" "$ca_rotation.new"
  remove_tree "$ca_rotation.new"
  flush
  exit 0
fi

if [ "$stage" = trust ]; then
  # Everything trusts the new CA, so it signs from here on, and a kubeconfig that is issued now outlasts the rotation.
  # kubeadm and Slipway sign with the first certificate of ca.crt. The controller manager reloads its files by itself.
  replace_files "$pki/ca.key" "$(<"$ca_rotation/new.key")" "$signing_ca" "$(<"$ca_rotation/new.crt")" \
    "$pki/ca.crt" "$(cat "$ca_rotation"/{new,old}.crt)"
  flush
fi
put_file "$ca_rotation/completed" 600 "$stage"
flush
