apiVersion: v1
kind: ConfigMap
metadata:
  name: oarlock
  namespace: {{ toJson .Release.Namespace }}
# `oarlock reshard` records a later count in an annotation, which applying this again leaves alone.
immutable: true
data:
  shards: "{{ int .Values.shards }}"
{{- with .Values.argo.config }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ toJson $.Values.argo.configMap }}
  namespace: {{ include "oarlock.argoNamespace" $ | toJson }}
data:
  config: {{ toYaml . | toJson }}
{{- end }}
