# The exit handler runs however the workflow ends. To see it after a failure:
#
#   oarlock run examples/exit-handler.yaml -p code=1
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: exit-handler-
spec:
  entrypoint: work
  onExit: tidy
  arguments:
    parameters:
      - {name: code, value: "0"}
  templates:
    - name: work
      container:
        image: busybox
        command: [sh, -c, 'echo working; exit "$0"', "{{workflow.parameters.code}}"]

    - name: tidy
      container:
        image: busybox
        command: [echo, "tidying up after a run that {{=lower(workflow.status)}}"]
