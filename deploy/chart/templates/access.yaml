{{- $outer := include "oarlock.outerName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oarlock-controller
  namespace: {{ toJson .Release.Namespace }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
{{- if .Values.namespaced }}
{{ include "oarlock.role" (dict "root" . "name" $outer "namespace" (.Values.managedNamespace | default .Release.Namespace) "scopes" (list "managed")) }}
{{- else if .Values.managedNamespace }}
{{ fail "managedNamespace is for a namespaced installation: set namespaced too" }}
{{- else }}
{{ include "oarlock.role" (dict "root" . "name" $outer "scopes" (list "managed" "cluster")) }}
{{- end }}
---
{{ include "oarlock.role" (dict "root" . "name" "oarlock-controller" "namespace" .Release.Namespace "scopes" (list "own")) }}
---
{{ include "oarlock.role" (dict "root" . "name" (print $outer "-argo") "namespace" (include "oarlock.argoNamespace" .) "scopes" (list "argo")) }}
