if [ -s "$rootfs/certs/slipway-ca.crt" ] && [ -s "$rootfs/certs/slipway-ca.key" ]; then
  cat -- "$rootfs/certs/slipway-ca.crt"
  printf '\0'
  cat -- "$rootfs/certs/slipway-ca.key"
fi
