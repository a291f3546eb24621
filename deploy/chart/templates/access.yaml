{{- $outer := include "oarlock.outerName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oarlock-controller
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
{{- $everywhere := list "managed" "podEvents" }}
{{- if not .Values.noLastLines }}{{ $everywhere = append $everywhere "lastLines" }}{{ end }}
{{- if .Values.namespaced }}
{{ include "oarlock.role" (dict "root" . "name" $outer "namespace" (.Values.managedNamespace | default .Release.Namespace) "scopes" $everywhere) }}
{{- else if .Values.managedNamespace }}
{{ fail "managedNamespace is for a namespaced installation: set namespaced too" }}
{{- else }}
{{- $everywhere = append (append $everywhere "cluster") "findArgo" }}
{{- if include "oarlock.replicasCreateCRDs" . }}{{ $everywhere = append $everywhere "crds" }}{{ end }}
{{ include "oarlock.role" (dict "root" . "name" $outer "scopes" $everywhere) }}
{{- end }}
---
{{ include "oarlock.role" (dict "root" . "name" "oarlock-controller" "namespace" .Release.Namespace "scopes" (list "own" "move")) }}
---
{{- $besideArgo := list "argo" }}
{{- if .Values.namespaced }}{{ $besideArgo = append $besideArgo "findArgo" }}{{ end }}
{{ include "oarlock.role" (dict "root" . "name" (print $outer "-argo") "namespace" (include "oarlock.argoNamespace" .) "scopes" $besideArgo) }}
{{- $read := .Values.readPullSecrets | default dict }}
{{- if or $read.all $read.names }}
{{- $role := dict "root" . "name" (print $outer "-pull-secrets") "scopes" (list "pullSecrets") }}
{{- if .Values.namespaced }}{{ $_ := set $role "namespace" (.Values.managedNamespace | default .Release.Namespace) }}{{ end }}
{{- if not $read.all }}{{ $_ := set $role "names" $read.names }}{{ end }}
---
{{ include "oarlock.role" $role }}
{{- end }}
