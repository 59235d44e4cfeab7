# While encryption is being turned on, kubeadm's settings name this file before every master's manifest does.
if [ -s "$key_file" ] && [ "$encryption" != "$key_file" ]; then shared_files+=("$key_file"); fi
for path in "${shared_files[@]}"; do
  [[ $path != /etc/kubernetes/pki/etcd/* ]] || runs_etcd || continue
  printf '%s\0' "$path"
  cat -- "$path"
  printf '\0'
done
