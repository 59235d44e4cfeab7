# Another delivery of this step may just have joined the node.
if has_line "$state/joined" "$operation" || has_line "$state/registered" "$operation"; then exit 0; fi
if [ -n "$(k0s_role)" ]; then unit=k0s$(k0s_role); else unit=kubelet; fi
if [ -e "$state/kube" ] && systemctl cat "$unit" >/dev/null 2>&1; then systemctl stop "$unit"; fi
