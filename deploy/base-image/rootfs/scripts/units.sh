# Functions for a part's one systemd unit. Source this file after ledger.sh.
# shellcheck disable=SC2154 # ledger.sh sets the variables.

# install_unit NAME: writes the unit from standard input, and enables it.
install_unit() {
  mkdir -p "$ledger"
  if [ ! -e "$ledger/unit" ]; then
    echo "$1 $(systemctl is-active "$1" || true)" >"$ledger/unit.new"
    sync_files "$ledger/unit.new"
    mv "$ledger/unit.new" "$ledger/unit"
  fi
  place_text "/etc/systemd/system/$1.service" 644
  # The link is made directly, since `systemctl disable` would also remove links that the owner made.
  note "/etc/systemd/system/multi-user.target.wants/$1.service"
  mkdir -p /etc/systemd/system/multi-user.target.wants
  ln -sfn "/etc/systemd/system/$1.service" "/etc/systemd/system/multi-user.target.wants/$1.service"
  if [ "$(systemctl show -p NeedDaemonReload -p FragmentPath --value "$1" | sort | xargs)" != "/etc/systemd/system/$1.service no" ]; then
    systemctl daemon-reload
  fi
}

# fingerprint PATH...: prints a digest that changes when any file at or below the paths does.
fingerprint() {
  find "$@" -type f -printf '%p %i %s %T@\n' | sort | sha256sum
}

# runs_with UNIT FINGERPRINT: succeeds if the unit is active, and was last started with exactly these files.
runs_with() {
  systemctl is-active --quiet "$1" && grep -qsxF -- "$2" "$ledger/running"
}

# mark_running FINGERPRINT
mark_running() {
  echo "$1" >"$ledger/running"
  # The sync ensures that a power cut cannot leave an enabled unit with half-written files.
  sync -f "$home"
}

# within SECONDS COMMAND...: repeats the command until it succeeds.
within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    [ "$SECONDS" -lt "$deadline" ] || return 1
    sleep 0.1
  done
}

# fail_unit UNIT MESSAGE
fail_unit() {
  journalctl --unit "$1" --lines 15 --no-pager --output cat >&2 || true
  fail "$2; see \`journalctl -u $1\`"
}

main_pid() {
  systemctl show -p MainPID --value "$1"
}

# listeners ADDRESS:PORT: prints the ids of the processes that listen there.
listeners() {
  ss -Hltnp "src $1" | grep -o 'pid=[0-9]*' | cut -d= -f2 | sort -u || true
}

stop_unit() {
  local unit
  [ -e "$ledger/unit" ] || return 0
  read -r unit _ <"$ledger/unit"
  if [ "$(systemctl show -p LoadState --value "$unit")" != not-found ]; then systemctl stop "$unit"; fi
  systemctl reset-failed "$unit" 2>/dev/null || true
}

# end_leftovers UNIT: kills the shims, which are designed to outlive their runtime.
end_leftovers() {
  # shellcheck disable=SC2086,SC2329 # Each process id is an argument, and `within` calls the function.
  have_ended() {
    local left
    left=$(grep -lsE ":/system\.slice/$1\.service\$" /proc/[0-9]*/cgroup | cut -d/ -f3 || true)
    [ -n "$left" ] || return 0
    kill -KILL $left 2>/dev/null
    return 1
  }
  within 30 have_ended "$1" || fail "the shims of $1 did not end"
}

# Ends a part: its unit stops, everything noted is put back, and a unit of the owner's that ran before runs again.
uninstall_part() {
  local unit='' state=''
  stop_unit
  restore_paths
  restore_settings
  systemctl daemon-reload
  if [ -e "$ledger/unit" ]; then read -r unit state <"$ledger/unit"; fi
  if [[ $state == activ* ]]; then systemctl start --no-block "$unit"; fi
  close_ledger
}
