# The digests of an earlier release's host can only be inferred before its files are rewritten.
record_files
note_admin_credentials
write_certificates "${renewed[@]}"
update_root_kubeconfig
flush
if $as_master; then restart_control_plane; fi
