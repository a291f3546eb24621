apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: keeps-its-hour-in-summer-time}
spec:
  files: [nightly.yaml]
  now: 2030-03-28T12:00:00+01:00
  expect:
    schedule:
      - 2030-03-29T03:30:00+01:00
      - 2030-03-30T03:30:00+01:00
      - 2030-03-31T03:30:00+02:00
      - 2030-04-01T03:30:00+02:00
      - 2030-04-02T03:30:00+02:00
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: skips-a-night-behind-a-slow-run}
spec:
  files: [nightly.yaml]
  steps:
    - {name: load, duration: 30h, times: 1}
  expect:
    schedule: [2030-01-01T03:30:00+01:00, 2030-01-03T03:30:00+01:00]
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: backs-off-after-evictions}
spec:
  files: [nightly.yaml]
  from: import
  steps:
    - {name: download, fault: Evicted, times: 3}
  expect:
    counts: {download: 4}
    minDuration: 70m
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: loads-one-table-at-a-time}
spec:
  files: [nightly.yaml]
  from: import
  workflows:
    - {name: orders}
    - {name: users, parameters: {table: users}, after: 1m}
    - {name: stock, parameters: {table: stock}, after: 2m}
  steps:
    - {name: download, duration: 5m}
    - {name: load, duration: 1h}
  expect:
    peakParallelism: {download: 3, load: 1}
    workflows:
      - nodes: {load: {startedAfter: 5m}}
      - nodes: {load: {startedAfter: 1h5m, container: {command: [echo, loading users]}}}
      - nodes: {load: {startedAfter: 2h5m}}
