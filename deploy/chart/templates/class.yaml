{{- with include "oarlock.priorityClass" . -}}
# A step with a priority could otherwise preempt the replicas and etcd, and so stop every workflow.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ . }}
  {{- include "oarlock.labels" $ }}
value: 1000000
description: Oarlock's replicas and etcd.
{{- end }}
