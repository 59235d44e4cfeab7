# Prints a name and a text for each file of a support bundle, each ended by a NUL. It changes nothing.
set +e
# part NAME COMMAND...
part() {
  printf '%s\0' "$1"
  timeout 10 "${@:2}" 2>&1 </dev/null | tail -c 262144 | tr -d '\0'
  printf '\0'
}

# shellcheck disable=SC2016 # The inner bash expands $line.
part system.txt bash -c 'for line in "uname -a" "cat /etc/os-release" date uptime "free -m" "df -hl" "df -il" \
  "systemctl list-units --failed --no-pager" "ps -eo pid,stat,pcpu,rss,etime,comm"; do echo "\$ $line"; $line; done'
# shellcheck disable=SC2016 # The inner bash expands $line.
part network.txt bash -c 'for line in "ip address" "ip route" "ip -6 route" "ss -ltnup" "cat /etc/hosts /etc/resolv.conf"; do
  echo "\$ $line"; $line; done'
part kernel.log journalctl --dmesg --lines 300 --no-pager
for unit in kubelet containerd docker cri-docker k0scontroller k0sworker $(cd /etc/systemd/system && echo slipway-*.service); do
  systemctl cat "$unit" >/dev/null 2>&1 || continue
  part "services/${unit%.service}.status" systemctl status "$unit" --lines 0 --no-pager
  part "services/${unit%.service}.log" journalctl --unit "$unit" --lines 2000 --no-pager
done
for file in /etc/kubernetes/manifests/{etcd,kube-apiserver,kube-controller-manager,kube-scheduler}.yaml /var/lib/kubelet/{config.yaml,kubeadm-flags.env}; do
  [ ! -e "$file" ] || part "files/${file##*/}" cat -- "$file"
done

# The logs of each container's last two runs come from the disk, since the API may be down. Users' pods are left out.
containers=(/var/log/pods/kube-{system,flannel}_*/*/)
for folder in "${containers[@]:0:20}"; do
  name=${folder#/var/log/pods/}
  # shellcheck disable=SC2010 # Only ls sorts by time, and the names are numbers.
  for file in $(ls -t -- "$folder" | grep -x '[0-9]*\.log' | head -n 2); do
    part "pods/${name%_*}/$(basename -- "$folder").$file" tail -n 2000 -- "$folder$file"
  done
done
