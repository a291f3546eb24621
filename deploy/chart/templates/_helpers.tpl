{{/*
`oarlock manifests` renders these templates too. It has Sprig's functions, include, toYaml
and fromJson, and what deploy/chart.go lists of Helm's objects.
Text goes through toJson: JSON is YAML, and keeps a namespace called "no" or "123" a string.
*/}}

{{- define "oarlock.image" -}}
{{ .Values.image | default (printf "%s/oarlock:%s" (trimSuffix "/" .Values.registry) .Chart.AppVersion | trimPrefix "/") }}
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

{{/* What all pods have in common. It takes the root, the pods' name and their part of the values. */}}
{{- define "oarlock.pod" -}}
# A Service would otherwise set ARGO_* or ETCD_* variables, which are read as settings.
enableServiceLinks: false
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") (.values.nodeSelector | default dict) | toJson }}
{{- with .values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .values.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- with .values.priorityClassName }}
priorityClassName: {{ toJson . }}
{{- end }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {app.kubernetes.io/name: {{ $.name }}}
  {{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "oarlock.container" -}}
imagePullPolicy: {{ .Values.imagePullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "oarlock.podVariables" -}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: POD_NAMESPACE
  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
{{- end }}

{{/* A disruption budget. It takes the root and the pods' name. */}}
{{- define "oarlock.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  namespace: {{ toJson .root.Release.Namespace }}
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
