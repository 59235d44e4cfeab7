# Sourced by a container runtime's script: readies the host, and installs the runtime's programs and the CNI plugins.
# shellcheck disable=SC2154 # ledger.sh sets the variables.
"$rootfs/cri/bin/containerd" --version >/dev/null || fail "this image's containerd does not run on this host"
"$rootfs/cri/bin/runc" --version >/dev/null || fail "this image's runc does not run on this host"
bash "$rootfs/scripts/prepare-host.sh"

# Shims, CNI plugins and Flannel create these paths by themselves.
note /run/xtables.lock /run/flannel /opt/cni/bin/flannel
note_shared /etc/cni/net.d /var/lib/cni /run/netns /run/containerd/s

for program in "$rootfs/cri/bin"/*; do place "$program" "$home/bin/${program##*/}" 755; done
for plugin in "$rootfs/cri/cni"/*; do place "$plugin" "/opt/cni/bin/${plugin##*/}" 755; done
