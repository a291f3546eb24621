# A WorkflowTemplate, and a CronWorkflow that runs it every night. Only one run at a time may load the database.
# To run it once, now:
#
#   oarlock run examples/nightly.yaml
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: nightly
spec:
  schedules: ["30 3 * * *"]
  timezone: Europe/Berlin
  concurrencyPolicy: Forbid
  workflowSpec:
    workflowTemplateRef: {name: import}
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: import
spec:
  entrypoint: main
  arguments:
    parameters:
      - {name: table, value: orders}
  templates:
    - name: main
      steps:
        - - {name: download, template: download}
        - - {name: load, template: load}

    - name: download
      retryStrategy:
        limit: 3
        retryPolicy: Always
        backoff: {duration: 10m, factor: 2}
      container:
        image: busybox
        command: [echo, "downloading {{workflow.parameters.table}}"]

    - name: load
      synchronization:
        mutexes: [{name: database}]
      container:
        image: busybox
        command: [echo, "loading {{workflow.parameters.table}}"]
