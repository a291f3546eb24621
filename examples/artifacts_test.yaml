apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: counts-what-was-written}
spec:
  files: [artifacts.yaml]
  expect:
    order: [write, count, publish]
    nodes:
      count: {artifactsFrom: {verses: write}}
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: stops-if-nothing-was-written}
spec:
  files: [artifacts.yaml]
  steps:
    - {name: write, artifacts: {verses: false}}
  expect:
    phase: Failed
    nodes:
      write: {phase: Error, message: no such file}
    neverRan: [count, publish]
