# Lists the cluster's objects in the format of collect.sh. None is shown in full, since a pod's spec may hold passwords.
set +e
kubectl=(kubectl)
[ -z "$(k0s_role)" ] || kubectl=(k0s kubectl)
for kind in nodes pods events; do
  printf '%s\0' "$kind.txt"
  timeout 20 "${kubectl[@]}" --kubeconfig /etc/kubernetes/admin.conf get "$kind" --all-namespaces --output wide 2>&1 | tail -c 1048576
  printf '\0'
done
