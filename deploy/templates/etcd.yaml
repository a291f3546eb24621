{{$domain := printf "oarlock-etcd.%s.svc" .Namespace -}}
---
apiVersion: v1
kind: Service
metadata:
  name: oarlock-etcd
  namespace: {{json .Namespace}}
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
  namespace: {{json .Namespace}}
spec:
  replicas: 3
  serviceName: oarlock-etcd
  podManagementPolicy: Parallel
  # Nothing in this etcd is worth keeping, so deleting the StatefulSet wipes it.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector:
    matchLabels: {app.kubernetes.io/name: oarlock-etcd}
  template:
    {{template "metadata" "oarlock-etcd"}}
    spec:
      automountServiceAccountToken: false
      # etcd would read a variable such as ETCD_SERVICE_HOST as a setting.
      enableServiceLinks: false
      {{template "pod" "oarlock-etcd"}}
      containers:
        - name: etcd
          image: {{json .EtcdImage}}
          command: [etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://$(POD_NAME).{{$domain}}:2379
            - --initial-advertise-peer-urls=https://$(POD_NAME).{{$domain}}:2380
            - --initial-cluster={{range $i := 3}}{{if $i}},{{end}}oarlock-etcd-{{$i}}=https://oarlock-etcd-{{$i}}.{{$domain}}:2380{{end}}
            - --client-cert-auth
            - --trusted-ca-file=/tls/ca.crt
            - --cert-file=/tls/tls.crt
            - --key-file=/tls/tls.key
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/tls/ca.crt
            - --peer-cert-file=/tls/tls.crt
            - --peer-key-file=/tls/tls.key
            - --auto-compaction-retention=10m
            - --quota-backend-bytes=536870912
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          {{template "container"}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        # The first replica to start creates this Secret. Until then these pods wait.
        - name: tls
          secret: {secretName: oarlock-etcd, defaultMode: 288}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oarlock-etcd
  namespace: {{json .Namespace}}
{{template "budget" "oarlock-etcd"}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: oarlock-etcd
  namespace: {{json .Namespace}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: oarlock-etcd}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-controller}
      ports: [{port: client}]
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-etcd}
      ports: [{port: peer}]
    - ports: [{port: metrics}]
