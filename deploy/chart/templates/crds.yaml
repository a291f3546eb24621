{{/* A CRD that the cluster has must never be changed: it may be Argo's own, which validates more. */}}
{{- $kinds := list
  (dict "kind" "Workflow" "short" (list "wf"))
  (dict "kind" "WorkflowTemplate" "short" (list "wftmpl"))
  (dict "kind" "ClusterWorkflowTemplate" "short" (list "clusterwftmpl" "cwft") "cluster" true)
  (dict "kind" "CronWorkflow" "short" (list "cwf" "cronwf"))
  (dict "kind" "WorkflowTaskResult" "flat" true)
  (dict "kind" "WorkflowTaskSet" "short" (list "wfts") "status" true)
  (dict "kind" "WorkflowArtifactGCTask" "short" (list "wfat") "status" true)
  (dict "kind" "WorkflowEventBinding" "short" (list "wfeb"))
}}
{{- if include "oarlock.replicasCreateCRDs" . }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: oarlock-crds
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
data:
  {{- range $kinds }}
  {{ lower .kind }}s.argoproj.io.yaml: |
    {{- include "oarlock.crd" (set . "root" $) | nindent 4 }}
  {{- end }}
{{- else if and .Values.crds (include "oarlock.knowsCluster" .) }}
{{- range $kinds }}
{{- if not ($.Capabilities.APIVersions.Has (print "argoproj.io/v1alpha1/" .kind)) }}
---
{{ include "oarlock.crd" (set . "root" $) }}
{{- end }}
{{- end }}
{{- end }}
