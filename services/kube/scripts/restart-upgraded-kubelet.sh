# The owner's edits are merged into both files, but a setting that the cluster has changed too takes the cluster's value.
watch_files put_file "$kubelet_config" 644 "$config"
watch_files put_file "$kubelet_flags" 644 "$flags"
if $as_master; then untie_kubelet; fi
flush
copy_file "$fresh" "$written"
put_file "$state/kubelet-arguments" 600 "$kubelet_arguments"
systemctl daemon-reload
systemctl restart kubelet
