watch_files kubeadm "${arguments[@]}" ${waivers[@]+"${waivers[@]}"} --config /etc/kubernetes/kubeadm.yaml

if $as_master && calls admin.conf "$proxied_server"; then
  calls kubelet.conf "$proxied_server" && is_running_untied=true || is_running_untied=false
  untie_kubelet
  $is_running_untied || systemctl restart kubelet
elif $ties_kubelet; then
  set_kubelet_server "$own_server"
  systemctl restart kubelet
fi
if $as_master; then ensure_root_kubeconfig; fi
cp /var/lib/kubelet/config.yaml "$state/kubelet-config"
put_file "$state/kubelet-arguments" 600 "$kubelet_arguments"
rm -f "$state/kubelet-config.edited"
flush
# Without this marker, a later run would treat the join as interrupted and wipe the node.
put_file "$state/joined" 600 "$operation"
sync_files "$state/joined" "$state"
