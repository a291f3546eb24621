{{- $etcd := .Values.etcd -}}
{{- $crds := include "oarlock.replicasCreateCRDs" . -}}
{{- if and (not $etcd.endpoints) (or $etcd.tlsSecret $etcd.authSecret) }}
{{- fail "etcd.tlsSecret and etcd.authSecret are for an etcd of your own: set etcd.endpoints too" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oarlock-controller
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
spec:
  {{- if not .Values.autoscaler.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: oarlock-controller}
  template:
    metadata:
      labels: {{ include "oarlock.overlay" (list .Values.commonLabels .Values.podLabels (dict "app.kubernetes.io/name" "oarlock-controller")) }}
      # In an annotation, Kustomize can change the helper's image along with the container's.
      annotations: {{ merge (dict "oarlock.dev/helper-image" (include "oarlock.image" .)) (.Values.podAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: oarlock-controller
      {{- include "oarlock.pod" (dict "root" . "name" "oarlock-controller" "values" .Values) | nindent 6 }}
      {{- with .Values.extraInitContainers }}
      initContainers: {{ toJson . }}
      {{- end }}
      containers:
        - name: controller
          image: {{ include "oarlock.image" . | toJson }}
          command: [oarlock-controller]
          args:
            - --name=$(POD_NAME)
            - --namespace=$(POD_NAMESPACE)
            {{- with .Values.argo.namespace }}
            - --argo-namespace={{ . }}
            {{- end }}
            {{- with .Values.argo.version }}
            {{- /* YAML reads an unquoted 4.0 as the number 4. */}}
            - --argo-version={{ . }}{{ if eq (toString .) "4" }}.0{{ end }}
            {{- end }}
            {{- if .Values.noLastLines }}
            - --no-last-lines
            {{- end }}
            - --configmap={{ .Values.argo.configMap }}
            {{- if .Values.namespaced }}
            - --namespaced
            {{- end }}
            {{- with .Values.managedNamespace }}
            - --managed-namespace={{ . }}
            {{- end }}
            - --helper-image=$(HELPER_IMAGE)
            - --gossip-address=[$(POD_IP)]:7946
            - --http-address=:6060
            - --metrics-port=9090
            {{- if $etcd.endpoints }}
            - {{ print "--etcd-endpoints=" (join "," $etcd.endpoints) | toJson }}
            {{- else }}
            - --etcd-endpoints={{ range $i := until 3 }}{{ if $i }},{{ end }}https://oarlock-etcd-{{ $i }}.oarlock-etcd.$(POD_NAMESPACE).svc:2379{{ end }}
            - --etcd-auto-tls
            {{- end }}
            {{- with $etcd.prefix }}
            - {{ print "--etcd-prefix=" . | toJson }}
            {{- end }}
            {{- if $etcd.tlsSecret }}
            - --etcd-cacert=/etcd/tls/ca.crt
            - --etcd-cert=/etcd/tls/tls.crt
            - --etcd-key=/etcd/tls/tls.key
            {{- end }}
            {{- if $etcd.authSecret }}
            - --etcd-user=$(ETCD_USER)
            - --etcd-password-file=/etcd/auth/password
            {{- end }}
            {{- range .Values.args }}
            - {{ toJson . }}
            {{- end }}
          env:
            {{- include "oarlock.podVariables" . | nindent 12 }}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: HELPER_IMAGE
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['oarlock.dev/helper-image']"}}
            {{- with $etcd.authSecret }}
            - name: ETCD_USER
              valueFrom: {secretKeyRef: {name: {{ toJson . }}, key: username}}
            {{- end }}
            {{- if $crds }}
            - {name: OARLOCK_CRDS, value: /crds}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 6060}
            - {name: metrics, containerPort: 9090}
            - {name: gossip, containerPort: 7946}
            - {name: gossip-udp, containerPort: 7946, protocol: UDP}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            # A replica that only waits for Argo, or is released or drained, must not hold a roll-out up.
            httpGet: {path: "/readyz?standby=ok", port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          {{- include "oarlock.container" (dict "root" . "values" .Values) | nindent 10 }}
          {{- $volumes := .Values.volumes | default list }}
          {{- $mounts := .Values.volumeMounts | default list }}
          {{- range $name, $secret := dict "auth" $etcd.authSecret "tls" $etcd.tlsSecret }}
          {{- if $secret }}
          {{- $volumes = append $volumes (dict "name" (print "etcd-" $name) "secret" (dict "secretName" $secret "defaultMode" 288)) }}
          {{- $mounts = append $mounts (dict "name" (print "etcd-" $name) "mountPath" (print "/etcd/" $name) "readOnly" true) }}
          {{- end }}
          {{- end }}
          {{- if $crds }}
          {{- $volumes = append $volumes (dict "name" "oarlock-crds" "configMap" (dict "name" "oarlock-crds")) }}
          {{- $mounts = append $mounts (dict "name" "oarlock-crds" "mountPath" "/crds" "readOnly" true) }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
        {{- range .Values.extraContainers }}
        - {{ toJson . }}
        {{- end }}
      {{- with $volumes }}
      volumes: {{ toJson . }}
      {{- end }}
---
{{ include "oarlock.budget" (dict "root" . "name" "oarlock-controller") }}
{{- if .Values.autoscaler.enabled }}
{{- if lt (int .Values.autoscaler.maxReplicas) (int .Values.replicas) }}
{{- fail "autoscaler.maxReplicas is less than replicas" }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: oarlock-controller
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: oarlock-controller}
  minReplicas: {{ int .Values.replicas }}
  maxReplicas: {{ int .Values.autoscaler.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int .Values.autoscaler.cpuPercent }}}
  # Each change moves shards, so replicas go one at a time.
  behavior:
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
{{- end }}
{{- if .Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: oarlock-controller
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: oarlock-controller}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-controller}
      ports: [{port: gossip}, {port: gossip-udp, protocol: UDP}]
    # In Istio's ambient mode, all that comes from the mesh arrives on port 15008.
    - ports: [{port: http}, {port: metrics}, {port: 15008}]
{{- end }}
