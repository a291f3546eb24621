{{range . -}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{lower .Kind}}s.argoproj.io
spec:
  group: argoproj.io
  scope: {{if .Cluster}}Cluster{{else}}Namespaced{{end}}
  names:
    kind: {{.Kind}}
    listKind: {{.Kind}}List
    singular: {{lower .Kind}}
    plural: {{lower .Kind}}s
    {{- with .ShortNames}}
    shortNames: {{json .}}
    {{- end}}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      {{- if .StatusSubresource}}
      subresources: {status: {}}
      {{- end}}
      {{- if eq .Kind "Workflow"}}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: Age, type: date, format: date-time, jsonPath: .status.startedAt}
        - {name: Message, type: string, jsonPath: .status.message}
      {{- end}}
      schema:
        openAPIV3Schema:
          type: object
          {{- if .Flat}}
          x-kubernetes-preserve-unknown-fields: true
          {{- else}}
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
          {{- end}}
{{end -}}
