{{- if not .Values.etcd.endpoints }}
{{- $etcd := .Values.etcd }}
{{- $noMesh := include "oarlock.noMesh" . | fromJson }}
{{- $domain := "oarlock-etcd.$(POD_NAMESPACE).svc" -}}
apiVersion: v1
kind: Service
metadata:
  name: oarlock-etcd
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
spec:
  clusterIP: None
  # Members must find each other to become ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: oarlock-etcd}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: oarlock-etcd
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
spec:
  replicas: 3
  serviceName: oarlock-etcd
  podManagementPolicy: Parallel
  # Nothing in this etcd is worth keeping, so scaling it to zero wipes it.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  selector:
    matchLabels: {app.kubernetes.io/name: oarlock-etcd}
  template:
    metadata:
      # This etcd must never be restored, so Velero is to leave out its pods and the files in their volumes.
      {{- $own := dict "app.kubernetes.io/name" "oarlock-etcd" "velero.io/exclude-from-backup" "true" }}
      labels: {{ include "oarlock.overlay" (list $noMesh.labels .Values.commonLabels $etcd.podLabels $own) }}
      annotations: {{ include "oarlock.overlay" (list $noMesh.annotations $etcd.podAnnotations (dict "backup.velero.io/backup-volumes-excludes" "data")) }}
    spec:
      automountServiceAccountToken: false
      {{- /* A member on a silent node is not replaced anyway. If it were evicted, it could come back beside another member. */}}
      {{- $stay := dict "key" "node.kubernetes.io/unreachable" "operator" "Exists" "effect" "NoExecute" }}
      {{- $values := merge (dict "tolerations" (append ($etcd.tolerations | default list) $stay)) (omit $etcd "tolerations") }}
      {{- include "oarlock.pod" (dict "root" . "name" "oarlock-etcd" "values" $values "apart" $etcd.requireSpread) | nindent 6 }}
      initContainers:
        # It finds out whether a member with no data founds the cluster, or replaces a lost member.
        - name: prepare
          image: {{ $etcd.initImage | default (include "oarlock.image" .) | toJson }}
          command: [oarlock-controller, --prepare-etcd=/config/etcd.yaml]
          env:
            {{- include "oarlock.podVariables" . | nindent 12 }}
            - name: OARLOCK_ETCD_CONFIG
              value: |
                name: $(POD_NAME)
                data-dir: /var/lib/etcd/data
                listen-client-urls: https://0.0.0.0:2379
                listen-peer-urls: https://0.0.0.0:2380
                listen-metrics-urls: http://0.0.0.0:2381
                advertise-client-urls: https://$(POD_NAME).{{ $domain }}:2379
                initial-advertise-peer-urls: https://$(POD_NAME).{{ $domain }}:2380
                initial-cluster: {{ range $i := until 3 }}{{ if $i }},{{ end }}oarlock-etcd-{{ $i }}=https://oarlock-etcd-{{ $i }}.{{ $domain }}:2380{{ end }}
                {{- $tls := "client-cert-auth: true, trusted-ca-file: /tls/ca.crt, cert-file: /tls/tls.crt, key-file: /tls/tls.key" }}
                client-transport-security: { {{ $tls }} }
                # All members have one certificate, so a peer's address proves nothing. A proxy or stale DNS would fail the check.
                peer-transport-security: { {{ $tls }}, skip-client-san-verification: true }
                auto-compaction-mode: periodic
                auto-compaction-retention: 10m
                quota-backend-bytes: 536870912
          {{- include "oarlock.container" (dict "root" . "values" $etcd) | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: config, mountPath: /config}
      containers:
        - name: etcd
          image: {{ $etcd.image | default (print (trimSuffix "/" .Values.registry | default "registry.k8s.io") "/etcd:3.7.0-0") | toJson }}
          command: [etcd, --config-file=/config/etcd.yaml]
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          # A member does not answer until it has met the others.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "oarlock.container" (dict "root" . "values" $etcd) | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        # The first replica to start creates this Secret. Until then these pods wait.
        - name: tls
          secret: {secretName: oarlock-etcd, defaultMode: 288}
        - name: config
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: { name: data{{ with $etcd.claimLabels }}, labels: {{ toJson . }}{{ end }} }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $etcd.storageClass }}
        storageClassName: {{ toJson . }}
        {{- end }}
        resources:
          requests: {storage: {{ $etcd.storage }}}
---
{{ include "oarlock.budget" (dict "root" . "name" "oarlock-etcd") }}
{{- if .Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: oarlock-etcd
  namespace: {{ toJson .Release.Namespace }}
  {{- include "oarlock.labels" . }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: oarlock-etcd}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-controller}
      ports: [{port: client}, {port: 15008}]
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-etcd}
      # A member that replaces a lost one is a client first.
      ports: [{port: peer}, {port: client}, {port: 15008}]
    - ports: [{port: metrics}]
{{- end }}
{{- end }}
