{{/*
`oarlock manifests` renders these templates too. It has Sprig's functions, include, toYaml
and fromJson, and what deploy/chart.go lists of Helm's objects.
Text goes through toJson: JSON is YAML, and keeps a namespace called "no" or "123" a string.
*/}}

{{- define "oarlock.image" -}}
{{- $registry := .Values.registry | default (index .Chart.Annotations "oarlock.dev/registry") -}}
{{ .Values.image | default (printf "%s/oarlock:%s" (trimSuffix "/" $registry) .Chart.AppVersion | trimPrefix "/") }}
{{- end }}

{{- define "oarlock.argoNamespace" -}}
{{ .Values.argo.namespace | default .Release.Namespace }}
{{- end }}

{{/* The name of what lies outside our namespace, so that two installations can share a cluster. */}}
{{- define "oarlock.outerName" -}}
oarlock-controller-{{ .Release.Namespace }}
{{- end }}

{{/* Not empty unless the value is false. `helm upgrade --reuse-values` leaves out the defaults that an older chart lacked. */}}
{{- define "oarlock.onByDefault" -}}
{{ if ne (toString .) "false" }}on{{ end }}
{{- end }}

{{/*
Not empty if the renderer has been told the cluster's kinds, as by `helm install`, Flux and Argo CD.
Plain `helm template` knows only API groups, and its output is usually applied by a tool that knows no hooks.
*/}}
{{- define "oarlock.knowsCluster" -}}
{{ if .Capabilities.APIVersions.Has "apiextensions.k8s.io/v1/CustomResourceDefinition" }}known{{ end }}
{{- end }}

{{/* Not empty if the replicas are to create the missing CRDs, because the renderer cannot tell which those are. */}}
{{- define "oarlock.replicasCreateCRDs" -}}
{{ if and .Values.crds (not .Values.namespaced) (not (include "oarlock.knowsCluster" .)) }}on{{ end }}
{{- end }}

{{/* The name of the chart's PriorityClass, if it has one. */}}
{{- define "oarlock.priorityClass" -}}
{{ if and (include "oarlock.onByDefault" .Values.priorityClass) (not .Values.namespaced) }}{{ include "oarlock.outerName" . }}{{ end }}
{{- end }}

{{/* It takes a list of maps, and gives their keys as JSON. The later wins, even with false or 0, which Sprig's merge passes over. */}}
{{- define "oarlock.overlay" -}}
{{- $result := dict }}
{{- range . }}{{ range $key, $value := . | default dict }}{{ $_ := set $result $key $value }}{{ end }}{{ end }}
{{- toJson $result }}
{{- end }}

{{/* The line of an object's metadata with the common labels, if there are any. */}}
{{- define "oarlock.labels" -}}
{{ with .Values.commonLabels }}
  labels: {{ toJson . }}
{{- end }}
{{- end }}

{{/* A disruption budget. It takes the root and the pods' name. */}}
{{- define "oarlock.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  namespace: {{ toJson .root.Release.Namespace }}
  {{- include "oarlock.labels" .root }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .name }}}
{{- end }}

{{/*
A Role, or with no namespace a ClusterRole, and its binding to the replicas' service account.
It takes the root, a name, a namespace, scopes of rights.json and, if any, annotations and the names that the rules are limited to.
*/}}
{{- define "oarlock.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $metadata := dict "name" .name -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
{{- with .root.Values.commonLabels }}{{ $_ := set $metadata "labels" . }}{{ end -}}
{{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end -}}
{{- $rights := .root.Files.Get "rights.json" | fromJson -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $scope := .scopes }}
  {{- range index $rights $scope }}
  {{- if $.names }}{{ $_ := set . "resourceNames" $.names }}{{ end }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: oarlock-controller
    namespace: {{ toJson .root.Release.Namespace }}
{{- end }}
