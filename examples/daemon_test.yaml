apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: serves-for-as-long-as-the-client-runs}
spec:
  files: [daemon.yaml]
  steps:
    - {name: client, duration: 1h}
  expect:
    nodes:
      server: {phase: Succeeded, duration: 1h}
      client: {inputs: {address: "10.0.0.1:8080"}}
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: waits-for-the-server}
spec:
  files: [daemon.yaml]
  steps:
    - {name: server, fault: ImagePullBackOff}
  expect:
    phase: Running
    neverRan: [client]
