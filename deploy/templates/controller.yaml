---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oarlock-controller
  namespace: {{json .Namespace}}
spec:
  replicas: {{.Replicas}}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: oarlock-controller}
  template:
    {{template "metadata" "oarlock-controller"}}
    spec:
      serviceAccountName: oarlock-controller
      # A Service whose name starts with "argo" would otherwise set ARGO_* variables.
      enableServiceLinks: false
      {{template "pod" "oarlock-controller"}}
      containers:
        - name: controller
          image: {{json .Image}}
          command: [oarlock-controller]
          args:
            - --name=$(POD_NAME)
            - --namespace={{.Namespace}}
            - --argo-namespace={{.ArgoNamespace}}
            {{- if .Namespaced}}
            - --namespaced
            {{- end}}
            - --shards={{.Shards}}
            - --helper-image={{.Image}}
            - --etcd-endpoints={{range $i := 3}}{{if $i}},{{end}}https://oarlock-etcd-{{$i}}.oarlock-etcd.{{$.Namespace}}.svc:2379{{end}}
            - --etcd-auto-tls
            - --gossip-address=[$(POD_IP)]:7946
            - --http-address=:6060
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: http, containerPort: 6060}
            - {name: gossip, containerPort: 7946}
            - {name: gossip-udp, containerPort: 7946, protocol: UDP}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          {{template "container"}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oarlock-controller
  namespace: {{json .Namespace}}
{{template "budget" "oarlock-controller"}}
