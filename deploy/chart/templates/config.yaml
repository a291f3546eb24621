apiVersion: v1
kind: ConfigMap
metadata:
  name: oarlock
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
  {{- if kindIs "slice" .Values.adopt }}
  {{- range .Values.adopt }}
  {{- if and (hasPrefix "-" .) (not (has "*" $.Values.adopt)) }}
  {{- fail (printf "adopt has the exception %q, but no \"*\" to make it from" .) }}
  {{- end }}
  {{- end }}
  annotations:
    oarlock.dev/declared-namespaces: {{ compact .Values.adopt | join " " | toJson }}
  {{- end }}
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
  {{- include "oarlock.labels" $ }}
data:
  config: {{ toYaml . | toJson }}
{{- end }}
