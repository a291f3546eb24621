apiVersion: v1
kind: Namespace
metadata:
  name: {{json .Namespace}}
{{template "crds.yaml" .CRDs -}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: oarlock
  namespace: {{json .Namespace}}
# Replicas that counted differently would divide the workflows differently.
immutable: true
data:
  shards: "{{.Shards}}"
{{template "rbac.yaml" . -}}
{{template "etcd.yaml" . -}}
{{template "controller.yaml" . -}}
