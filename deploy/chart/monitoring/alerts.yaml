# Prometheus alerts for Oarlock. Each has an entry of its name in the runbook, in docs/reference/alerts.md.
# They take one job to be one installation.
groups:
  - name: oarlock
    rules:
      - alert: OarlockAbsent
        expr: absent(oarlock_shards)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica has started and is being scraped.
      - alert: OarlockShardsUnowned
        # Replicas that wait for Argo own no shard, and Argo does the work meanwhile.
        expr: |
          max by (job) (oarlock_shards) - sum by (job) (oarlock_shards_owned) > 0
            unless (sum by (job) (oarlock_move_waiting) > 0 and sum by (job) (oarlock_shards_owned) == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards have no owner, so their workflows wait."
      - alert: OarlockWorkflowOverdue
        expr: max by (job, instance) (oarlock_workflow_overdue_seconds) > 30
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A workflow has waited {{ $value | humanizeDuration }} for nothing but the controller.
      - alert: OarlockReplicaNotReady
        expr: |
          oarlock_ready == 0
            unless on (job) (sum by (job) (oarlock_move_waiting) > 0 and sum by (job) (oarlock_shards_owned) == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The replica runs, but does not work its share.
      - alert: OarlockMoveWaiting
        expr: sum by (job) (oarlock_move_waiting) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A move between Argo and Oarlock is waiting. `oarlock shards` says for what.
      - alert: OarlockEtcdMemberDown
        expr: max by (job) (oarlock_etcd_members_down) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Members of etcd that are down: {{ $value }}. If it loses its quorum, every workflow waits."
      - alert: OarlockShardsChurning
        expr: sum by (job) (increase(oarlock_shard_handovers_total{how=~"lost|failed"}[15m])) > max by (job) (oarlock_shards)
        labels: {severity: warning}
        annotations:
          summary: Replicas keep losing their shards.
      - alert: OarlockWritesFenced
        expr: sum by (job, instance) (increase(oarlock_fenced_writes_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: The replica tried to work a shard that was no longer its own.
      - alert: OarlockCacheLagging
        expr: max by (job, instance) (oarlock_cache_lag_seconds) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The replica's watches are {{ $value | humanizeDuration }} behind.
      - alert: OarlockCommitsFailing
        expr: |
          sum by (job) (rate(oarlock_commits_total{result!="stored"}[5m]))
            / sum by (job) (rate(oarlock_commits_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the writes of workflows fail or meet a conflict."
      - alert: OarlockStepsSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(oarlock_step_wait_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One step in ten waits more than 5 seconds for the controller.
      - alert: OarlockEventsDropped
        expr: sum by (job, instance) (increase(oarlock_events_dropped_total{cause="backlog"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: The replica makes Events faster than the API server takes them.
      - alert: OarlockPassHung
        expr: sum by (job, instance) (increase(oarlock_hung_passes_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The replica hung on a workflow, and gave it up.
      - alert: OarlockBug
        expr: |
          sum by (job, instance) (increase(oarlock_workflows_stuck_total[30m])) > 0
            or sum by (job, instance) (increase(argo_workflows_error_count{cause="OperationPanic"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A workflow ran into a bug of the controller.
