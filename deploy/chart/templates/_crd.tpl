{{/* One of Argo's CRDs. It validates next to nothing, and keeps every field. It takes the root and an entry of crds.yaml. */}}
{{- define "oarlock.crd" -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower .kind }}s.argoproj.io
  {{- include "oarlock.labels" .root }}
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    # Once it exists the chart leaves it out, which Argo CD would count as out of sync.
    argocd.argoproj.io/compare-options: IgnoreExtraneous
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
