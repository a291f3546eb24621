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
  # These are about one namespace's work. Where the scrape target has a label `namespace` of its own, Prometheus renames
  # the metric's to `exported_namespace`, and label_replace puts it back.
  - name: oarlock-workflows
    rules:
      - alert: OarlockWorkflowStuck
        # A pod may be slow to start with nothing wrong, and a queue for room is healthy while steps get through it.
        expr: |
          max by (job, namespace, cause) (label_replace(
            oarlock_workflow_oldest_wait_seconds{cause=~"RequestFailed|Unschedulable|ImagePullFailed|StartFailed"} > 5 * 60
            or oarlock_workflow_oldest_wait_seconds{cause=~"Scheduling|Starting|Pulling"} > 10 * 60
            or (
              oarlock_workflow_oldest_wait_seconds{cause=~"Quota|SchedulingGated|NodesFull"} > 5 * 60
              unless on (job, namespace, exported_namespace, cause) (
                changes(oarlock_step_waits_ended_total[5m]) > 0
                or (oarlock_step_waits_ended_total unless oarlock_step_waits_ended_total offset 5m))
            ), "namespace", "$1", "exported_namespace", "(.+)"))
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            A workflow in {{ $labels.namespace }} has been stuck for {{ $value | humanizeDuration }}: {{ $labels.cause }}.
            Run `oarlock why --stuck {{ if eq $labels.namespace "_other" }}-A{{ else }}-n {{ $labels.namespace }}{{ end }}`.
      - alert: OarlockDeadlock
        expr: |
          sum by (job, namespace) (label_replace(oarlock_workflows_deadlocked, "namespace", "$1", "exported_namespace", "(.+)")) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            Workflows in {{ $labels.namespace }} are in a deadlock over locks, and will wait until one is stopped.
            Run `oarlock why --stuck {{ if eq $labels.namespace "_other" }}-A{{ else }}-n {{ $labels.namespace }}{{ end }}`.
      - alert: OarlockScheduleBlocked
        expr: |
          sum by (job, namespace, name, reason) (
            label_replace(oarlock_cronworkflows_blocked, "namespace", "$1", "exported_namespace", "(.+)")) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if eq $labels.name "_other" -}}
            {{ $value }} more CronWorkflows in {{ $labels.namespace }} cannot start workflows: {{ $labels.reason }}.
            Each is named once those before it are mended.
            {{- else -}}
            CronWorkflow {{ $labels.namespace }}/{{ $labels.name }} cannot start workflows: {{ $labels.reason }}.
            Run `oarlock why cronworkflow/{{ $labels.name }} -n {{ $labels.namespace }}`.
            {{- end }}
      - alert: OarlockLockQueueStalled
        expr: |
          sum by (job, namespace, lock_name) (label_replace(
            argo_workflows_locks_pending > 0
            unless on (job, namespace, exported_namespace, lock_name) (
              changes(argo_workflows_locks_taken_total[5m]) > 0
              or (argo_workflows_locks_taken_total unless argo_workflows_locks_taken_total offset 5m)),
            "namespace", "$1", "exported_namespace", "(.+)"))
          and on (job) oarlock_shards
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            For an hour, none of those that wait for the lock {{ $labels.lock_name }} in {{ $labels.namespace }} has got it.
            Run `oarlock locks -n {{ $labels.namespace }}`.
