#!/bin/bash
# Undoes prepare-host.sh.
part=host
. "$(dirname -- "$0")/ledger.sh"

[ -d "$ledger" ] || exit 0
restore_paths

if [ -e "$ledger/swap" ]; then
  [ ! -e /etc/fstab ] || edit_file /etc/fstab 's/^#slipway# //'
  systemctl daemon-reload
  while read -r area; do
    awk '{ print $1 }' /proc/swaps | grep -qxF -- "$area" || swapon "$(printf '%b' "${area//\\/\\0}")" ||
      echo "the swap area $area could not be turned on again" >&2
  done <"$ledger/swap"
fi

if [ -e "$ledger/networkmanager" ] && systemctl is-active --quiet NetworkManager; then systemctl reload NetworkManager; fi

# Only images of earlier releases leave these two notes, on hosts that may have been upgraded since.
if [ -e "$ledger/firewalld" ] && systemctl cat firewalld >/dev/null 2>&1; then
  if [ "$(<"$ledger/firewalld")" = enabled ]; then systemctl enable --quiet firewalld; fi
  systemctl start firewalld
fi

if [ -e "$ledger/selinux" ]; then
  [ ! -e /etc/selinux/config ] ||
    edit_file /etc/selinux/config '/^#slipway# /{N;s/^#slipway# \(.*\)\nSELINUX=permissive$/\1/}'
  [ "$(getenforce)" != Permissive ] || setenforce 1
fi
close_ledger
