put_file "$kubelet_config" 644 "$config"
put_file "$kubelet_flags" 644 "$flags"
if $as_master; then untie_kubelet; fi
flush
copy_file "$fresh" "$written"
put_file "$state/kubelet-arguments" 600 "$kubelet_arguments"
systemctl daemon-reload
systemctl restart kubelet
