unit=k0s$(k0s_role)
# `k0s status` fails while the unit is in a restart loop, and `k0s start` would then call it running.
systemctl stop "$unit"
run_image_script init-kube.sh
# A controller that an earlier release installed still has k0s's endpoint reconciler.
if [ "$unit" = k0scontroller ] && ! grep -q endpoint-reconciler "/etc/systemd/system/$unit.service"; then
  sed -i 's/konnectivity-server/&,endpoint-reconciler/' "/etc/systemd/system/$unit.service"
  systemctl daemon-reload
fi
k0s start
