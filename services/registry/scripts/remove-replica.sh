[ -e "$state/registry" ] || exit 0
if [ -e "$rootfs/scripts/uninstall-registry.sh" ]; then
  run_image_script uninstall-registry.sh
else
  # sealer's images run the registry as a container of this name. An adopted host keeps its container runtime.
  for client in docker nerdctl; do
    if timeout 10 "$client" inspect sealer-registry >/dev/null 2>&1; then "$client" rm -f sealer-registry; fi
  done
fi
rm -f "$state/registry" "$state/registry-files"
