# For `promtool test rules`. Each alert is quiet, then fires, then clears.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'oarlock_shards{job="o",instance="a"}', values: 16x4 stale _x14 16x10}
    alert_rule_test:
      - {alertname: OarlockAbsent, eval_time: 9m}
      - alertname: OarlockAbsent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica has started and is being scraped."}
      - {alertname: OarlockAbsent, eval_time: 21m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_shards{job="o",instance="a"}', values: 16x20}
      - {series: 'oarlock_shards_owned{job="o",instance="a"}', values: 8x7 16x10}
      - {series: 'oarlock_shards_owned{job="o",instance="b"}', values: 8 8 8 stale}
    alert_rule_test:
      - {alertname: OarlockShardsUnowned, eval_time: 3m}
      - alertname: OarlockShardsUnowned
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: o, severity: critical}
            exp_annotations: {summary: "8 shards have no owner, so their workflows wait."}
      - {alertname: OarlockShardsUnowned, eval_time: 8m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_workflow_overdue_seconds{job="o",instance="a",shard="3"}', values: 0 0 60 120 180 0 0}
    alert_rule_test:
      - {alertname: OarlockWorkflowOverdue, eval_time: 3m}
      - alertname: OarlockWorkflowOverdue
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: o, instance: a, severity: critical}
            exp_annotations: {summary: "A workflow has waited 3m 0s for nothing but the controller."}
      - {alertname: OarlockWorkflowOverdue, eval_time: 5m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_ready{job="o",instance="a"}', values: 0x7 1x3}
    alert_rule_test:
      - {alertname: OarlockReplicaNotReady, eval_time: 4m}
      - alertname: OarlockReplicaNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: o, instance: a, severity: warning}
            exp_annotations: {summary: "The replica runs, but does not work its share."}
      - {alertname: OarlockReplicaNotReady, eval_time: 8m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_shards{job="o",instance="a"}', values: 16x60}
      - {series: 'oarlock_shard_handovers_total{job="o",instance="a",how="lost"}', values: 0x14 6x4 12 18 24x40}
      - {series: 'oarlock_shard_handovers_total{job="o",instance="a",how="drained"}', values: 0+16x60}
    alert_rule_test:
      - {alertname: OarlockShardsChurning, eval_time: 18m}
      - alertname: OarlockShardsChurning
        eval_time: 23m
        exp_alerts:
          - exp_labels: {job: o, severity: warning}
            exp_annotations: {summary: "Replicas keep losing their shards."}
      - {alertname: OarlockShardsChurning, eval_time: 40m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_fenced_writes_total{job="o",instance="a",fence="lease"}', values: 0x4 1x20}
    alert_rule_test:
      - {alertname: OarlockWritesFenced, eval_time: 4m}
      - alertname: OarlockWritesFenced
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: o, instance: a, severity: info}
            exp_annotations: {summary: "The replica tried to work a shard that was no longer its own."}
      - {alertname: OarlockWritesFenced, eval_time: 17m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_cache_lag_seconds{job="o",instance="a",shard="3"}', values: 20x7 0x3}
    alert_rule_test:
      - {alertname: OarlockCacheLagging, eval_time: 4m}
      - alertname: OarlockCacheLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: o, instance: a, severity: warning}
            exp_annotations: {summary: "The replica's watches are 20s behind."}
      - {alertname: OarlockCacheLagging, eval_time: 8m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_commits_total{job="o",instance="a",result="stored"}', values: 0+60x40}
      - {series: 'oarlock_commits_total{job="o",instance="a",result="error"}', values: 0+60x20 1200x20}
    alert_rule_test:
      - {alertname: OarlockCommitsFailing, eval_time: 9m}
      - alertname: OarlockCommitsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: o, severity: warning}
            exp_annotations: {summary: "50% of the writes of workflows fail or meet a conflict."}
      - {alertname: OarlockCommitsFailing, eval_time: 27m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_step_wait_seconds_bucket{job="o",instance="a",le="5"}', values: 0x20 60+60x20}
      - {series: 'oarlock_step_wait_seconds_bucket{job="o",instance="a",le="10"}', values: 0+60x41}
      - {series: 'oarlock_step_wait_seconds_bucket{job="o",instance="a",le="+Inf"}', values: 0+60x41}
    alert_rule_test:
      - {alertname: OarlockStepsSlow, eval_time: 9m}
      - alertname: OarlockStepsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: o, severity: warning}
            exp_annotations: {summary: "One step in ten waits more than 5 seconds for the controller."}
      - {alertname: OarlockStepsSlow, eval_time: 27m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_workflows_stuck_total{job="o",instance="a"}', values: 0x4 1x40}
    alert_rule_test:
      - {alertname: OarlockBug, eval_time: 4m}
      - alertname: OarlockBug
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: o, instance: a, severity: warning}
            exp_annotations: {summary: "A workflow ran into a bug of the controller."}
      - {alertname: OarlockBug, eval_time: 37m}
  - interval: 1m
    input_series:
      - {series: 'argo_workflows_error_count{job="o",instance="a",cause="OperationPanic"}', values: 0x4 1x40}
      - {series: 'argo_workflows_error_count{job="o",instance="a",cause="CronWorkflowSpecError"}', values: 0+1x44}
    alert_rule_test:
      - {alertname: OarlockBug, eval_time: 4m}
      - alertname: OarlockBug
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: o, instance: a, severity: warning}
            exp_annotations: {summary: "A workflow ran into a bug of the controller."}
      - {alertname: OarlockBug, eval_time: 37m}
  - interval: 1m
    input_series:
      # The replica restarts two minutes later.
      - {series: 'oarlock_hung_passes_total{job="o",instance="a"}', values: 0x4 1 1 0x40}
    alert_rule_test:
      - {alertname: OarlockPassHung, eval_time: 4m}
      - alertname: OarlockPassHung
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: o, instance: a, severity: warning}
            exp_annotations: {summary: "The replica hung on a workflow, and gave it up."}
      - {alertname: OarlockPassHung, eval_time: 37m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_events_dropped_total{job="o",instance="a",cause="backlog"}', values: 0x4 100x20}
      - {series: 'oarlock_events_dropped_total{job="o",instance="a",cause="error"}', values: 0+1x24}
    alert_rule_test:
      - {alertname: OarlockEventsDropped, eval_time: 4m}
      - alertname: OarlockEventsDropped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: o, instance: a, severity: info}
            exp_annotations: {summary: "The replica makes Events faster than the API server takes them."}
      - {alertname: OarlockEventsDropped, eval_time: 17m}
  - interval: 1m
    input_series:
      # The replica waits for Argo. Then it takes half of the shards, while something else still waits.
      - {series: 'oarlock_move_waiting{job="o",instance="a"}', values: 1x20 0x5}
      - {series: 'oarlock_shards{job="o",instance="a"}', values: 16x26}
      - {series: 'oarlock_shards_owned{job="o",instance="a"}', values: 0x12 8x13}
      - {series: 'oarlock_ready{job="o",instance="a"}', values: 0x26}
    alert_rule_test:
      - {alertname: OarlockMoveWaiting, eval_time: 9m}
      - alertname: OarlockMoveWaiting
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: o, severity: warning}
            exp_annotations: {summary: "A move between Argo and Oarlock is waiting. `oarlock shards` says for what."}
      - {alertname: OarlockShardsUnowned, eval_time: 11m}
      - {alertname: OarlockReplicaNotReady, eval_time: 11m}
      - alertname: OarlockShardsUnowned
        eval_time: 19m
        exp_alerts:
          - exp_labels: {job: o, severity: critical}
            exp_annotations: {summary: "8 shards have no owner, so their workflows wait."}
      - alertname: OarlockReplicaNotReady
        eval_time: 19m
        exp_alerts:
          - exp_labels: {job: o, instance: a, severity: warning}
            exp_annotations: {summary: "The replica runs, but does not work its share."}
      - {alertname: OarlockMoveWaiting, eval_time: 22m}
  - interval: 1m
    input_series:
      # A restart, and then a member that stays away.
      - {series: 'oarlock_etcd_members_down{job="o",instance="a"}', values: 0 1 0 1x7 0x3}
    alert_rule_test:
      - {alertname: OarlockEtcdMemberDown, eval_time: 7m}
      - alertname: OarlockEtcdMemberDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: o, severity: warning}
            exp_annotations: {summary: "Members of etcd that are down: 1. If it loses its quorum, every workflow waits."}
      - {alertname: OarlockEtcdMemberDown, eval_time: 12m}
  - interval: 1m
    input_series:
      # The wait moves to another replica with its shard. The second series is scraped from a target with a namespace.
      - {series: 'oarlock_workflow_oldest_wait_seconds{job="o",instance="a",namespace="ml",cause="Unschedulable"}', values: 0+60x6 stale}
      - {series: 'oarlock_workflow_oldest_wait_seconds{job="o",instance="b",namespace="oarlock",exported_namespace="ml",cause="Unschedulable"}', values: _x7 420+60x5 stale}
      - {series: 'oarlock_workflow_oldest_wait_seconds{job="o",instance="a",namespace="_other",cause="Starting"}', values: 0+60x14 stale}
    alert_rule_test:
      - {alertname: OarlockWorkflowStuck, eval_time: 6m}
      - alertname: OarlockWorkflowStuck
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: o, namespace: ml, cause: Unschedulable, severity: warning}
            exp_annotations: {summary: "A workflow in ml has been stuck for 7m 0s: Unschedulable. Run `oarlock why --stuck -n ml`."}
      - alertname: OarlockWorkflowStuck
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: o, namespace: _other, cause: Starting, severity: warning}
            exp_annotations: {summary: "A workflow in _other has been stuck for 13m 0s: Starting. Run `oarlock why --stuck -A`."}
      - {alertname: OarlockWorkflowStuck, eval_time: 15m}
  - interval: 1m
    input_series:
      # Steps get through ml's quota on another replica until minute 20, and through another namespace's all the time.
      - {series: 'oarlock_workflow_oldest_wait_seconds{job="o",instance="a",namespace="ml",cause="Quota"}', values: 0+60x30 stale}
      - {series: 'oarlock_step_waits_ended_total{job="o",instance="b",namespace="ml",cause="Quota"}', values: _x4 1x3 2x3 3x3 4x3 5x20}
      - {series: 'oarlock_step_waits_ended_total{job="o",instance="a",namespace="etl",cause="Quota"}', values: 1+1x40}
      - {series: 'oarlock_workflow_oldest_wait_seconds{job="o",instance="a",namespace="ml",cause="Lock"}', values: 0+60x40}
      - {series: 'oarlock_workflow_oldest_wait_seconds{job="o",instance="a",namespace="ml",cause="Parallelism"}', values: 0+60x40}
      - {series: 'oarlock_workflow_oldest_wait_seconds{job="o",instance="a",namespace="ml",cause="Suspended"}', values: 0+60x40}
      - {series: 'oarlock_workflow_oldest_wait_seconds{job="o",instance="a",namespace="ml",cause="Backoff"}', values: 0+60x40}
      - {series: 'oarlock_workflow_oldest_wait_seconds{job="o",instance="a",namespace="ml",cause="Queued"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: OarlockWorkflowStuck, eval_time: 7m}
      - {alertname: OarlockWorkflowStuck, eval_time: 23m}
      - alertname: OarlockWorkflowStuck
        eval_time: 27m
        exp_alerts:
          - exp_labels: {job: o, namespace: ml, cause: Quota, severity: warning}
            exp_annotations: {summary: "A workflow in ml has been stuck for 27m 0s: Quota. Run `oarlock why --stuck -n ml`."}
      - {alertname: OarlockWorkflowStuck, eval_time: 31m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_workflows_deadlocked{job="o",instance="a",namespace="oarlock",exported_namespace="ml"}', values: 1x5 stale}
      - {series: 'oarlock_workflows_deadlocked{job="o",instance="b",namespace="oarlock",exported_namespace="ml"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: OarlockDeadlock, eval_time: 1m}
      - alertname: OarlockDeadlock
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: o, namespace: ml, severity: warning}
            exp_annotations: {summary: "Workflows in ml are in a deadlock over locks, and will wait until one is stopped. Run `oarlock why --stuck -n ml`."}
      - {alertname: OarlockDeadlock, eval_time: 6m}
  - interval: 1m
    input_series:
      - {series: 'oarlock_cronworkflows_blocked{job="o",instance="a",namespace="ml",name="nightly",reason="SpecError"}', values: 1x8 stale}
      - {series: 'oarlock_cronworkflows_blocked{job="o",instance="a",namespace="ml",name="_other",reason="SpecError"}', values: 3x8 stale}
    alert_rule_test:
      - {alertname: OarlockScheduleBlocked, eval_time: 4m}
      - alertname: OarlockScheduleBlocked
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: o, namespace: ml, name: nightly, reason: SpecError, severity: warning}
            exp_annotations: {summary: "CronWorkflow ml/nightly cannot start workflows: SpecError. Run `oarlock why cronworkflow/nightly -n ml`."}
          - exp_labels: {job: o, namespace: ml, name: _other, reason: SpecError, severity: warning}
            exp_annotations: {summary: "3 more CronWorkflows in ml cannot start workflows: SpecError. Each is named once those before it are mended."}
      - {alertname: OarlockScheduleBlocked, eval_time: 9m}
  - interval: 1m
    input_series:
      # The lock "slow" is taken every half hour. The job "argo" is Argo's controller, which has the same metrics.
      - {series: 'oarlock_shards{job="o",instance="a"}', values: 16x100}
      - {series: 'argo_workflows_locks_pending{job="o",instance="a",namespace="ml",lock_name="gpu"}', values: 2x100}
      - {series: 'argo_workflows_locks_taken_total{job="o",instance="b",namespace="ml",lock_name="gpu"}', values: 1x79 2x20}
      - {series: 'argo_workflows_locks_pending{job="o",instance="a",namespace="ml",lock_name="slow"}', values: 2x100}
      - {series: 'argo_workflows_locks_taken_total{job="o",instance="b",namespace="ml",lock_name="slow"}', values: _x30 1x29 2x29 3x10}
      - {series: 'argo_workflows_locks_pending{job="argo",instance="c",namespace="etl",lock_name="gpu"}', values: 2x100}
    alert_rule_test:
      - {alertname: OarlockLockQueueStalled, eval_time: 60m}
      - alertname: OarlockLockQueueStalled
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: o, namespace: ml, lock_name: gpu, severity: info}
            exp_annotations: {summary: "For an hour, none of those that wait for the lock gpu in ml has got it. Run `oarlock locks -n ml`."}
      - {alertname: OarlockLockQueueStalled, eval_time: 81m}
