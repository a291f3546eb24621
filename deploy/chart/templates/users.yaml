{{- if and (include "oarlock.onByDefault" .Values.aggregateRoles) (not .Values.namespaced) }}
{{- $read := list "get" "list" "watch" }}
{{- range $role, $verbs := dict "view" $read "edit" (concat $read (list "create" "update" "patch" "delete" "deletecollection")) }}
---
# Kubernetes adds these rules to its role `{{ $role }}`, and so to each role above that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "oarlock.outerName" $ }}-{{ $role }}
  labels: {{ include "oarlock.overlay" (list $.Values.commonLabels (dict (print "rbac.authorization.k8s.io/aggregate-to-" $role) "true")) }}
rules:
  - apiGroups: [argoproj.io]
    resources:
      - workflows
      - workflowtemplates
      - clusterworkflowtemplates
      - cronworkflows
      - workfloweventbindings
      - workflowtaskresults
      - workflowtasksets
      - workflowartifactgctasks
      {{- if eq $role "edit" }}
      - workflows/finalizers
      - cronworkflows/finalizers
      {{- end }}
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}
