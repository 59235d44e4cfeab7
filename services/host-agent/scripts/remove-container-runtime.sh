[ -e "$state/runtime" ] || exit 0
if [ -d "$state/claims/kube-programs" ]; then
  if [ -e /usr/bin/kubelet-pre-start.sh ]; then systemctl disable --now kubelet || true; fi
  release kube-programs
  systemctl daemon-reload
elif [ -e /usr/bin/kubelet-pre-start.sh ] && { ! $has_optional_scripts || [ "$(<"$state/runtime")" = adopted ]; }; then
  # sealer, or an earlier release, ran sealer's init-kube.sh and kept no note. That script's own file goes last.
  systemctl disable --now kubelet || true
  copy_aside_edited /opt/cni "${sealer_kube_files[@]}"
  for path in "${reference_cni_plugins[@]}" "${sealer_kube_files[@]}"; do remove_tree "$path"; done
  rmdir /opt/cni/bin /opt/cni /etc/systemd/system/kubelet.service.d 2>/dev/null || true
  systemctl daemon-reload
fi
# An image with the optional scripts removes only what it installed, so it is safe beside the owner's runtime.
if [ "$(<"$state/runtime")" = image ] || { $has_optional_scripts && [ "$(<"$state/runtime")" != adopted ]; }; then
  run_image_script_if_present "uninstall-$runtime.sh"
fi
release runtime
rm -f "$state/runtime"
