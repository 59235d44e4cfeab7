# Prints the new boot's id. Until there is one, it prints nothing, and sees to it that the host goes down.
is_owned_by "$cluster_id" || fail "this host is no longer marked as part of the cluster ($state/owner)"
boot=$(</proc/sys/kernel/random/boot_id)
if [ "$boot" != "$(<"$state/boot-before")" ]; then
  printf %s "$boot"
elif [ "$(systemctl is-system-running)" != stopping ]; then
  systemctl reboot >&2
fi
