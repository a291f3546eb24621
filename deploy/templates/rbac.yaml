---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oarlock-controller
  namespace: {{json .Namespace}}
{{range .Roles -}}
{{$kind := "ClusterRole"}}{{if .Namespace}}{{$kind = "Role"}}{{end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{$kind}}
metadata:
  name: {{.Name}}
  {{- with .Namespace}}
  namespace: {{json .}}
  {{- end}}
rules:
  {{- range .Rights}}
  - apiGroups: [{{json .Group}}]
    resources: [{{json .Resource}}]
    {{- with .Names}}
    resourceNames: {{json .}}
    {{- end}}
    verbs: {{json .Verbs}}
  {{- end}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{$kind}}Binding
metadata:
  name: {{.Name}}
  {{- with .Namespace}}
  namespace: {{json .}}
  {{- end}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{$kind}}
  name: {{.Name}}
subjects:
  - kind: ServiceAccount
    name: oarlock-controller
    namespace: {{json $.Namespace}}
{{end -}}
