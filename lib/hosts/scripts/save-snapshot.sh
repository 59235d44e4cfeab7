# Decodes lines that each have their own padding. Before 0.4, uutils may refuse padding that is not at the end.
decode_lines() {
  if printf 'YQ==\nYQ==\n' | base64 -d >/dev/null 2>&1; then
    base64 -d
  else
    awk '{ print | "base64 -d"; close("base64 -d") }'
  fi
}

# save_etcd_snapshot PATH: through etcd's JSON gateway, since few images have etcdctl.
save_etcd_snapshot() {
  local pki=/etc/kubernetes/pki/etcd
  curl -sSfg --noproxy '*' --max-time 3600 --cacert $pki/ca.crt --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key \
    -d '{}' https://localhost:2379/v3/maintenance/snapshot | sed -n 's/.*"blob":"\([^"]*\)".*/\1/p' | decode_lines >"$1.new"
  [ "$(head -c -32 -- "$1.new" | sha256sum | cut -c1-64)" = "$(tail -c 32 -- "$1.new" | od -An -tx1 -v | tr -d ' \n')" ] ||
    { echo "the snapshot does not match its checksum" >&2 && return 1; }
  sync -f -- "$1.new"
  mv -fT -- "$1.new" "$1"
}
