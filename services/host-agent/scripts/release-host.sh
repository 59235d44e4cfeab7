# This is the last step on a host. It removes all completion markers, so it cannot use one itself.
is_owned_by "$cluster_id" || exit 0
exec 9>>"$state/lock"
flock 9
if is_fenced "$installation" "$epoch"; then fail "a newer operation has taken over this host"; fi
[ ! -e "$state/kube" ] || fail "this host is a node, and has not been reset"
if [ -s "$state/hostname" ]; then
  set_hosts_lines name
  set_running_name "$(<"$state/hostname")"
fi
for group in "$state/claims"/*; do release "${group##*/}"; done
settle_held_files
remove_keys_from_copies
# The owner file is removed last, so that an interrupted cleanup can be run again.
for entry in "$state"/*; do
  case ${entry##*/} in owner | modes | found | lost+found) continue ;; esac
  has_line "$state/found" "${entry##*/}" || remove_tree "$entry"
done
if [ -e "$state/modes" ]; then
  while IFS=' ' read -r -d '' mode folder; do [ ! -d "$folder" ] || chmod "$mode" -- "$folder"; done <"$state/modes"
fi
rm -f "$state"/{modes,lock,owner,found}
[ -n "$(disks_in state "$state")" ] || remove_tree "$state"
# A host that is switched off right away must not come back marked as a member.
flush
