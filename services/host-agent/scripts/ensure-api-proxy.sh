# While the kubelet still calls the masters' own port by this name, the name must lead to them too, after the proxy.
if [ "${hosts_lines[0]}" != "${direct_lines[0]:-}" ] && grep -qsF "server: $direct_server" /etc/kubernetes/kubelet.conf; then
  hosts_lines+=("${direct_lines[@]}")
fi
set_hosts_lines api "${hosts_lines[@]}"
# A pod in the host's network, such as kube-proxy, has a copy of /etc/hosts from its start, which is bind-mounted.
for copy in /var/lib/kubelet/pods/*/etc-hosts; do
  grep -qs ' # slipway:api$' "$copy" || continue
  content=$(sed '/ # slipway:api$/d' "$copy" && printf '%s # slipway:api\n' "${hosts_lines[@]}") || continue
  [ "$(sort <<<"$content")" = "$(sort "$copy")" ] || printf '%s\n' "$content" >"$copy" || true
done
if [ -n "$proxy_config" ]; then
  put_file "$rootfs/etc/slipway-proxy.cfg" 644 "$proxy_config"
  run_image_script init-proxy.sh "$rootfs/etc/slipway-proxy.cfg"
fi
put_file "$state/endpoints" 600 "$endpoints"
