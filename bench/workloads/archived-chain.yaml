# Ten steps in a row, each of which has its log archived. The store is the one beside the test cluster with a real kubelet.
#   oarlock bench bench/workloads/archived-chain.yaml --kubeconfig FILE --real-pods --helper-image IMAGE --peer BINARY --peer-image IMAGE
apiVersion: v1
kind: Secret
metadata:
  name: store
stringData: {accesskey: admin, secretkey: password}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: artifact-repositories
data:
  store: |
    s3:
      endpoint: 10.96.0.1:9000
      insecure: true
      bucket: my-bucket
      accessKeySecret: {name: store, key: accesskey}
      secretKeySecret: {name: store, key: secretkey}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: archived-chain-
spec:
  entrypoint: main
  archiveLogs: true
  artifactRepositoryRef: {key: store}
  templates:
    - name: main
      steps:
        - [{name: a, template: say}]
        - [{name: b, template: say}]
        - [{name: c, template: say}]
        - [{name: d, template: say}]
        - [{name: e, template: say}]
        - [{name: f, template: say}]
        - [{name: g, template: say}]
        - [{name: h, template: say}]
        - [{name: i, template: say}]
        - [{name: j, template: say}]
    - name: say
      container:
        image: busybox
        imagePullPolicy: IfNotPresent
        command: [echo, hello]
