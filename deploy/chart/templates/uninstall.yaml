{{- if and .Values.releaseOnUninstall (eq .Release.Service "Helm") }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $managed := ternary (.Values.managedNamespace | default .Release.Namespace) "" (not (empty .Values.namespaced)) }}
{{ include "oarlock.role" (dict "root" . "name" (print (include "oarlock.outerName" .) "-release") "namespace" $managed "scopes" (list "handBack") "annotations" $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: oarlock-release
  namespace: {{ toJson .Release.Namespace }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {app.kubernetes.io/name: oarlock-release}
    spec:
      serviceAccountName: oarlock-controller
      restartPolicy: Never
      {{- include "oarlock.pod" (dict "root" . "name" "oarlock-release" "values" .Values) | nindent 6 }}
      containers:
        - name: release
          image: {{ include "oarlock.image" . | toJson }}
          command: [oarlock-controller, --release, --namespace={{ .Release.Namespace }}]
          resources: {{ toJson .Values.resources }}
          {{- include "oarlock.container" . | nindent 10 }}
{{- end }}
