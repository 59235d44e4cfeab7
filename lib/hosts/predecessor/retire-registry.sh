# Stops the earlier tool's registry, whose images the cluster's replica has by now. Its folder stays as it is.
if runs_sealos_registry; then
  # The unit is disabled last, since that marks the work as done.
  systemctl stop registry
  systemctl disable registry
fi
client=$(print_sealer_registry_client)
[ -z "$client" ] || "$client" rm --force sealer-registry
