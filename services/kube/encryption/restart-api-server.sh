# Ends once an API server runs that has started after this script. A changed manifest makes a new pod, which has no
# back-off to wait out.
manifest=/etc/kubernetes/manifests/kube-apiserver.yaml
old=$(component_process kube-apiserver)
content=$(sed -e '/^    slipway.io\/renewed:/d' \
  -e "/^    tier: control-plane\$/a\\    slipway.io/renewed: at-$(date +%s%N)" "$manifest")
amend_file "$manifest" "$content"$'\n'

patience=90
SECONDS=0
until processes=$(component_process kube-apiserver) && [ -n "$processes" ] && ! grep -qxF "${old:-none}" <<<"$processes"; do
  if [ "$SECONDS" -ge "$patience" ]; then
    # A kubelet whose API server is broken may not replace a static pod until it is restarted itself.
    for process in $(grep -xF "${old:-none}" <<<"$processes" || true); do kill -KILL "$process" || true; done
    systemctl restart kubelet
    patience=$((SECONDS + 120))
  fi
  sleep 0.5
done
