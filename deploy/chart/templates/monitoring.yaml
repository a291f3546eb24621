{{- $monitor := .Values.serviceMonitor | default dict }}
{{- $rule := .Values.prometheusRule | default dict }}
{{- $dashboard := .Values.dashboard | default dict }}
{{- $name := dict "app.kubernetes.io/name" "oarlock-controller" -}}
apiVersion: v1
kind: Service
metadata:
  name: oarlock-controller
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ include "oarlock.overlay" (list .Values.commonLabels $name) }}
  {{- with .Values.serviceAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  # Each replica reports only its own shards, so one address for all would be of no use.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson $name }}
  ports:
    - {name: http, port: 6060, targetPort: http}
    - {name: metrics, port: 9090, targetPort: metrics}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: oarlock-controller
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ include "oarlock.overlay" (list .Values.commonLabels $name $monitor.labels) }}
spec:
  selector:
    matchLabels: {{ toJson $name }}
  endpoints:
    - port: http
      {{- with $monitor.interval }}
      interval: {{ toJson . }}
      {{- end }}
      {{- if $monitor.honorLabels }}
      honorLabels: true
      {{- end }}
      # The alerts and the dashboard take one job to be one installation.
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "oarlock.outerName" . }}}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings: {{ toJson . }}
      {{- end }}
{{- end }}
{{- if $rule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: oarlock
  namespace: {{ toJson .Release.Namespace }}
  labels: {{ include "oarlock.overlay" (list .Values.commonLabels $name $rule.labels) }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: oarlock-dashboard
  namespace: {{ $dashboard.namespace | default .Release.Namespace | toJson }}
  labels: {{ include "oarlock.overlay" (list .Values.commonLabels ($dashboard.labels | default (dict "grafana_dashboard" "1"))) }}
  {{- with $dashboard.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
data:
  oarlock.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
