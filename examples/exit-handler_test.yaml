apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: tidies-after-a-failure}
spec:
  files: [exit-handler.yaml]
  steps:
    - {template: work, fault: OOMKilled}
  expect:
    phase: Failed
    nodes:
      onExit:
        container: {command: [echo, tidying up after a run that failed]}
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: tidies-after-a-stop}
spec:
  files: [exit-handler.yaml]
  steps:
    - {template: work, duration: 1h}
  actions:
    - {do: stop, after: 10m}
  expect:
    phase: Failed
    counts: {tidy: 1}
    maxDuration: 11m
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: does-not-tidy-after-a-terminate}
spec:
  files: [exit-handler.yaml]
  steps:
    - {template: work, duration: 1h}
  actions:
    - {do: terminate, after: 10m}
  expect:
    phase: Failed
    neverRan: [tidy]
