[ -e "$state/registry" ] || exit 0
if [ -e "$rootfs/scripts/uninstall-registry.sh" ]; then
  run_image_script uninstall-registry.sh
elif command -v nerdctl >/dev/null && nerdctl inspect sealer-registry >/dev/null 2>&1; then
  # sealer's images run the registry as a container of this name.
  nerdctl rm -f sealer-registry
fi
rm -f "$state/registry" "$state/registry-files"
