# Undoes open-firewalls.sh and make-selinux-permissive.sh.
export LC_ALL=C
close_firewalld
close_ufw
rm -rf "$state/firewall"

if [ -e "$state/selinux" ]; then
  [ ! -e /etc/selinux/config ] ||
    edit_file /etc/selinux/config '/^#slipway# /{N;s/^#slipway# \(.*\)\nSELINUX=permissive$/\1/}'
  [ "$(getenforce)" != Permissive ] || setenforce 1
  rm "$state/selinux"
fi
flush
