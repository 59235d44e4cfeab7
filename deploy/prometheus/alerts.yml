# Prometheus alert rules for the clusters of a Slipway server. docs/how-to/monitoring.md explains them.
# Every orchestrator reports every cluster, so each rule first merges their series.
groups:
  - name: slipway
    rules:
      # A check takes its own time to be sure, and the value changes only once in each interval, so there is no `for`.
      - alert: SlipwayClusterErrors
        expr: max by (cluster) (slipway_cluster_problems{severity="error"}) > 0
        labels: { severity: critical }
        annotations:
          summary: Something does not work in {{ $labels.cluster }}.
          description: "`slipway status --cluster {{ $labels.cluster }}` shows each error with its fix."

      - alert: SlipwayClusterWarnings
        expr: max by (cluster) (slipway_cluster_problems{severity="warning"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} needs attention."
          description: "`slipway status --cluster {{ $labels.cluster }}` shows each warning with its fix."

      - alert: SlipwayClusterDrift
        expr: max by (cluster) (slipway_cluster_drift) > 0
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} has differed from its Clusterfile for a day."
          description: "`slipway plan -f FILE` shows the difference."

      - alert: SlipwayNodesNotReady
        expr: max by (cluster) (slipway_cluster_nodes - slipway_cluster_nodes_ready) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} has nodes that are not Ready."
          description: "`slipway status --cluster {{ $labels.cluster }}` names them."

      - alert: SlipwayCertificateExpiring
        expr: min by (cluster) (slipway_cluster_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        labels: { severity: critical }
        annotations:
          summary: A certificate of {{ $labels.cluster }} has under a week left.
          description: "`slipway cert check --cluster {{ $labels.cluster }}` names it, and says how to renew it."

      # The second half covers a schedule that has never led to a backup.
      - alert: SlipwayBackupOverdue
        expr: |
          time() - max by (cluster) (slipway_cluster_last_backup_timestamp_seconds)
            > 2 * max by (cluster) (slipway_cluster_backup_interval_seconds)
          or max by (cluster) (slipway_cluster_backup_interval_seconds)
            unless on (cluster) slipway_cluster_last_backup_timestamp_seconds
        for: 1h
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.cluster }} has no recent backup."
          description: "`slipway status --cluster {{ $labels.cluster }}` says why the last attempt failed."

      - alert: SlipwayCheckStale
        expr: |
          min by (cluster) (slipway_cluster_check_stale) == 1
            unless on (cluster) slipway_cluster_operation_running == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} is not being checked."
          description: Its other metrics are out of date. Read the orchestrators' logs, and see that --check-every is not 0.

      - alert: SlipwayOperationLong
        expr: max by (cluster) (slipway_cluster_operation_running) == 1
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: An operation has kept {{ $labels.cluster }} from being checked for six hours.
          description: "`slipway op list --cluster {{ $labels.cluster }}` shows it."

      # Without this rule, a server that has died would look like a fleet without problems.
      - alert: SlipwayNotWatching
        expr: absent(slipway_fleet_readable == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Slipway server reports on the clusters.
          description: Every orchestrator is down, cannot be scraped, or cannot read NATS. No other Slipway alert can fire.
