{{/*
What all pods have in common. It takes the root, the pods' name, their part of the values and, if no two are to share
a Kubernetes node while another has none, `apart`.
*/}}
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
{{- with .values.priorityClassName | default (include "oarlock.priorityClass" .root) }}
priorityClassName: {{ toJson . }}
{{- end }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- if .values.topologySpreadConstraints }}
topologySpreadConstraints: {{ toJson .values.topologySpreadConstraints }}
{{- else }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    {{- if and $.apart (eq . "kubernetes.io/hostname") }}
    whenUnsatisfiable: DoNotSchedule
    # Otherwise a control plane or a cordoned node would count as an empty place, and keep a pod Pending.
    nodeTaintsPolicy: Honor
    {{- else }}
    whenUnsatisfiable: ScheduleAnyway
    {{- end }}
    labelSelector:
      matchLabels: {app.kubernetes.io/name: {{ $.name }}}
  {{- end }}
{{- end }}
{{- $assigned := .root.Values.assignedUserIDs }}
{{- if not (kindIs "bool" $assigned) }}{{ $assigned = .root.Capabilities.APIVersions.Has "security.openshift.io/v1" }}{{ end }}
{{- $ids := ternary dict (dict "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532) $assigned }}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
securityContext: {{ include "oarlock.overlay" (list $restricted $ids .values.podSecurityContext) }}
{{- end }}

{{/* What all containers have in common. It takes the root and the pods' part of the values. */}}
{{- define "oarlock.container" -}}
{{- $restricted := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
imagePullPolicy: {{ .root.Values.imagePullPolicy }}
resources: {{ toJson .values.resources }}
securityContext: {{ include "oarlock.overlay" (list $restricted .values.securityContext) }}
{{- end }}

{{- define "oarlock.podVariables" -}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: POD_NAMESPACE
  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
{{- end }}

{{/* The labels and annotations, as JSON, that keep a pod out of Istio and Linkerd. */}}
{{- define "oarlock.noMesh" -}}
{"labels": {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"}, "annotations": {"linkerd.io/inject": "disabled"}}
{{- end }}
