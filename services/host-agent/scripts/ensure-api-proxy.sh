set_hosts_lines api "${hosts_lines[@]}"
if [ -n "$proxy_config" ]; then
  put_file "$rootfs/etc/slipway-proxy.cfg" 644 "$proxy_config"
  run_image_script init-proxy.sh "$rootfs/etc/slipway-proxy.cfg"
fi
put_file "$state/endpoints" 600 "$endpoints"
