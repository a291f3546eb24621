{{- if and .Values.releaseOnUninstall (eq .Release.Service "Helm") (include "oarlock.knowsCluster" .) }}
{{- $noMesh := include "oarlock.noMesh" . | fromJson }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $managed := ternary (.Values.managedNamespace | default .Release.Namespace) "" (not (empty .Values.namespaced)) }}
{{ include "oarlock.role" (dict "root" . "name" (print (include "oarlock.outerName" .) "-release") "namespace" $managed "scopes" (list "handBack") "annotations" $hook) }}
---
# A tool that knows hooks deletes this at once. Where it stays, the Job below was applied like any other object, and does nothing.
apiVersion: v1
kind: ConfigMap
metadata:
  name: oarlock-not-a-hook
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
  annotations: {{ merge (dict "helm.sh/hook" "pre-install,pre-upgrade") $hook | toJson }}
data:
  applied: "true"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: oarlock-release
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 3
  template:
    metadata:
      # A mesh's proxy would keep the Job from completing.
      labels: {{ include "oarlock.overlay" (list .Values.commonLabels .Values.podLabels $noMesh.labels (dict "app.kubernetes.io/name" "oarlock-release")) }}
      annotations: {{ toJson $noMesh.annotations }}
    spec:
      serviceAccountName: oarlock-controller
      restartPolicy: Never
      {{- include "oarlock.pod" (dict "root" . "name" "oarlock-release" "values" .Values) | nindent 6 }}
      containers:
        - name: release
          image: {{ include "oarlock.image" . | toJson }}
          command: [oarlock-controller, --release, --namespace={{ .Release.Namespace }}]
          env:
            - name: OARLOCK_NOT_A_HOOK
              valueFrom: {configMapKeyRef: {name: oarlock-not-a-hook, key: applied, optional: true}}
          {{- include "oarlock.container" (dict "root" . "values" .Values) | nindent 10 }}
{{- end }}
