[ "$(getenforce)" = Enforcing ] || exit 0
touch "$state/selinux"
flush
# The old line is commented out in place. Restoring a copy of the file would lose the owner's later edits.
[ ! -e /etc/selinux/config ] ||
  sed -i --follow-symlinks 's/^SELINUX=enforcing.*/#slipway# &\nSELINUX=permissive/' /etc/selinux/config
setenforce 0
