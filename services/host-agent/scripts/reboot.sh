# Prints the boot id if the host has rebooted. Otherwise it prints nothing, and starts a reboot unless one is under way.
is_owned_by "$cluster_id" || fail "this host is no longer marked as part of the cluster ($state/owner)"
boot=$(</proc/sys/kernel/random/boot_id)
if [ "$boot" != "$(<"$state/boot-before")" ]; then
  printf %s "$boot"
elif [ "$(systemctl is-system-running)" != stopping ]; then
  systemctl reboot >&2
fi
