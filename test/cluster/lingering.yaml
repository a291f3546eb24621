# A step with an output, which outlives the replicas when its namespace is deleted.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: lingering}
spec:
  entrypoint: lingering
  templates:
    - name: lingering
      container:
        image: busybox
        command: [sh, -c, "echo made >/tmp/out; trap 'sleep 10; exit 0' TERM; while :; do sleep 1; done"]
      outputs: {parameters: [{name: out, valueFrom: {path: /tmp/out}}]}
