for file in "$written" "$kubelet_config" "$fresh" "$state/kubelet-arguments" "$state/kubelet-flags.fresh"; do
  [ ! -e "$file" ] || cat "$file"
  printf '\0'
done
