apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: deploys-where-it-is-told}
spec:
  files: [approval.yaml]
  actions:
    - {do: resume, after: 2d, outputs: {target: production}}
  expect:
    nodes:
      approve: {duration: 2d}
      deploy: {inputs: {text: deployed to production}}
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: may-deploy-nowhere}
spec:
  files: [approval.yaml]
  actions:
    - {do: resume, outputs: {target: nowhere}}
  expect:
    nodes: {deploy: Skipped}
---
apiVersion: oarlock.dev/v1alpha1
kind: Test
metadata: {name: waits-for-a-person}
spec:
  files: [approval.yaml]
  expect:
    phase: Running
    neverRan: [deploy]
