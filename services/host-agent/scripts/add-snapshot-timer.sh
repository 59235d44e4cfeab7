command -v curl >/dev/null || fail "spec.snapshots needs curl on each master; install it"
units=/etc/systemd/system
put_file "$state/snapshots/take.sh" 600 "$script"
if [ ${#recipients[@]} -gt 0 ]; then cp -a -- "$incoming/age" "$state/snapshots/age"; fi
claim snapshots $units/slipway-snapshot.{service,timer} $units/multi-user.target.wants/slipway-snapshot.timer
# The service is not of the type oneshot, because older versions of systemd do not restart that type.
put_file $units/slipway-snapshot.service 644 "[Unit]
Description=Save a backup of the cluster
[Service]
ExecStart=$BASH $state/snapshots/take.sh
Restart=on-failure
RestartSec=60
Nice=10
"
put_file $units/slipway-snapshot.timer 644 "[Unit]
Description=Save backups of the cluster
[Timer]
OnActiveSec=10
OnUnitActiveSec=$every_seconds
AccuracySec=1
"
mkdir -p $units/multi-user.target.wants
ln -sfn $units/slipway-snapshot.timer $units/multi-user.target.wants/slipway-snapshot.timer
systemctl daemon-reload
systemctl start slipway-snapshot.timer
put_file "$state/snapshots/settings" 600 "$digest"
remove_tree "$incoming"
