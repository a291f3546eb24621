{{/* Argo's custom resources. They validate next to nothing, and keep every field. */}}
{{- range list
  (dict "kind" "Workflow" "short" (list "wf"))
  (dict "kind" "WorkflowTemplate" "short" (list "wftmpl"))
  (dict "kind" "ClusterWorkflowTemplate" "short" (list "clusterwftmpl" "cwft") "cluster" true)
  (dict "kind" "CronWorkflow" "short" (list "cwf" "cronwf"))
  (dict "kind" "WorkflowTaskResult" "flat" true)
  (dict "kind" "WorkflowTaskSet" "short" (list "wfts") "status" true)
  (dict "kind" "WorkflowArtifactGCTask" "short" (list "wfat") "status" true)
  (dict "kind" "WorkflowEventBinding" "short" (list "wfeb"))
}}
{{- if and $.Values.crds (not ($.Capabilities.APIVersions.Has (print "argoproj.io/v1alpha1/" .kind))) }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower .kind }}s.argoproj.io
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: argoproj.io
  scope: {{ if .cluster }}Cluster{{ else }}Namespaced{{ end }}
  names:
    kind: {{ .kind }}
    listKind: {{ .kind }}List
    singular: {{ lower .kind }}
    plural: {{ lower .kind }}s
    {{- with .short }}
    shortNames: {{ toJson . }}
    {{- end }}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      {{- if .status }}
      subresources: {status: {}}
      {{- end }}
      {{- if eq .kind "Workflow" }}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: Age, type: date, format: date-time, jsonPath: .status.startedAt}
        - {name: Message, type: string, jsonPath: .status.message}
      {{- end }}
      schema:
        openAPIV3Schema:
          type: object
          {{- if .flat }}
          x-kubernetes-preserve-unknown-fields: true
          {{- else }}
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
          {{- end }}
{{- end }}
{{- end }}
