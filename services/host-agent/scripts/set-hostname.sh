[ -e "$state/hostname" ] || put_file "$state/hostname" 600 "$(uname -n)"
claim hostname /etc/hostname
printf '%s\n' "$name" >/etc/hostname
set_running_name "$name"
# sudo and kubeadm wait for DNS if the name does not resolve.
set_hosts_lines name "$address $name"
