for file in "$written" "$kubelet_config" "$fresh" "$state/kubelet-arguments" "$kubelet_flags"; do
  [ ! -e "$file" ] || cat "$file"
  printf '\0'
done
