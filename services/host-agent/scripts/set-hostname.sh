[ -e "$state/hostname" ] || put_file "$state/hostname" 600 "$(uname -n)"
claim hostname /etc/hostname
[ "$(cat /etc/hostname 2>/dev/null)" = "$name" ] || copy_aside_edited /etc/hostname
# The file is written in place, since a bind-mounted file cannot be renamed over.
printf '%s\n' "$name" >/etc/hostname
record_files /etc/hostname
set_running_name "$name"
# sudo and kubeadm wait for DNS if the name does not resolve.
set_hosts_lines name "$address $name"
