[ "$(getenforce)" = Enforcing ] || exit 0
touch "$state/selinux"
flush
# The old line is commented out in place. Restoring a copy of the file would lose the owner's later edits.
[ ! -e /etc/selinux/config ] ||
  edit_file /etc/selinux/config 's/^SELINUX=enforcing.*/#slipway# &\nSELINUX=permissive/'
setenforce 0
