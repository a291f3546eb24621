{{- $etcd := .Values.etcd -}}
{{- if and (not $etcd.endpoints) (or $etcd.tlsSecret $etcd.authSecret) }}
{{- fail "etcd.tlsSecret and etcd.authSecret are for an etcd of your own: set etcd.endpoints too" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oarlock-controller
  namespace: {{ toJson .Release.Namespace }}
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
      labels: {{ merge (dict "app.kubernetes.io/name" "oarlock-controller") (.Values.podLabels | default dict) | toJson }}
      # In an annotation, Kustomize can change the helper's image along with the container's.
      annotations: {{ merge (dict "oarlock.dev/helper-image" (include "oarlock.image" .)) (.Values.podAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: oarlock-controller
      {{- include "oarlock.pod" (dict "root" . "name" "oarlock-controller" "values" .Values) | nindent 6 }}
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
          resources: {{ toJson .Values.resources }}
          {{- include "oarlock.container" . | nindent 10 }}
      {{- $secrets := dict }}
      {{- with $etcd.tlsSecret }}{{ $_ := set $secrets "tls" . }}{{ end }}
      {{- with $etcd.authSecret }}{{ $_ := set $secrets "auth" . }}{{ end }}
      {{- if $secrets }}
          volumeMounts:
            {{- range $name, $_ := $secrets }}
            - {name: etcd-{{ $name }}, mountPath: /etcd/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $secret := $secrets }}
        - name: etcd-{{ $name }}
          secret: {secretName: {{ toJson $secret }}, defaultMode: 288}
        {{- end }}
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
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: oarlock-controller}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-controller}
      ports: [{port: gossip}, {port: gossip-udp, protocol: UDP}]
    - ports: [{port: http}, {port: metrics}]
{{- end }}
