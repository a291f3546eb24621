# Written by `make manifests`, from deploy/chart. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: "oarlock"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: oarlock-controller
  namespace: "oarlock"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarlock-controller-oarlock
rules:
  - {"apiGroups":["argoproj.io"],"resources":["workflows"],"verbs":["get","list","watch","create","update","patch","delete"]}
  - {"apiGroups":["argoproj.io"],"resources":["workflows/finalizers"],"verbs":["update"]}
  - {"apiGroups":["argoproj.io"],"resources":["cronworkflows"],"verbs":["get","list","watch","patch"]}
  - {"apiGroups":["argoproj.io"],"resources":["cronworkflows/finalizers"],"verbs":["update"]}
  - {"apiGroups":["argoproj.io"],"resources":["workflowtemplates"],"verbs":["get","list","watch"]}
  - {"apiGroups":["argoproj.io"],"resources":["workflowtaskresults"],"verbs":["get","list","watch","delete"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["create","get","list","watch","update","patch","delete"]}
  - {"apiGroups":[""],"resources":["configmaps"],"verbs":["get","list","watch","create"]}
  - {"apiGroups":[""],"resources":["persistentvolumeclaims"],"verbs":["create","get","patch","delete"]}
  - {"apiGroups":["policy"],"resources":["poddisruptionbudgets"],"verbs":["create","get","delete"]}
  - {"apiGroups":[""],"resources":["events"],"verbs":["create"]}
  - {"apiGroups":[""],"resources":["serviceaccounts"],"verbs":["get"]}
  - {"apiGroups":[""],"resources":["events"],"verbs":["list"]}
  - {"apiGroups":[""],"resources":["pods/log"],"verbs":["get"]}
  - {"apiGroups":["argoproj.io"],"resources":["clusterworkflowtemplates"],"verbs":["get","list","watch"]}
  - {"apiGroups":[""],"resources":["namespaces"],"verbs":["list","watch"]}
  - {"apiGroups":["apps"],"resources":["deployments"],"verbs":["list","watch"]}
  - {"apiGroups":["apps"],"resources":["statefulsets"],"verbs":["list","watch"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["list","watch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: oarlock-controller-oarlock
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: oarlock-controller-oarlock
subjects:
  - kind: ServiceAccount
    name: oarlock-controller
    namespace: "oarlock"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarlock-controller
  namespace: oarlock
rules:
  - {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["create","get","update","patch"]}
  - {"apiGroups":[""],"resourceNames":["oarlock"],"resources":["configmaps"],"verbs":["get"]}
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["create"]}
  - {"apiGroups":[""],"resourceNames":["oarlock-gossip","oarlock-etcd"],"resources":["secrets"],"verbs":["get"]}
  - {"apiGroups":[""],"resourceNames":["oarlock"],"resources":["configmaps"],"verbs":["list","watch","patch"]}
  - {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["list"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oarlock-controller
  namespace: oarlock
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: oarlock-controller
subjects:
  - kind: ServiceAccount
    name: oarlock-controller
    namespace: "oarlock"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: oarlock-controller-oarlock-argo
  namespace: oarlock
rules:
  - {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["create","get","update","patch"]}
  - {"apiGroups":[""],"resources":["configmaps"],"verbs":["get","list","watch","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["get"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: oarlock-controller-oarlock-argo
  namespace: oarlock
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: oarlock-controller-oarlock-argo
subjects:
  - kind: ServiceAccount
    name: oarlock-controller
    namespace: "oarlock"
---
# A step with a priority could otherwise preempt the replicas and etcd, and so stop every workflow.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: oarlock-controller-oarlock
value: 1000000
description: Oarlock's replicas and etcd.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: oarlock
  namespace: "oarlock"
# `oarlock reshard` records a later count in an annotation, which applying this again leaves alone.
immutable: true
data:
  shards: "16"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oarlock-controller
  namespace: "oarlock"
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: oarlock-controller}
  template:
    metadata:
      labels: {"app.kubernetes.io/name":"oarlock-controller"}
      # In an annotation, Kustomize can change the helper's image along with the container's.
      annotations: {"oarlock.dev/helper-image":"oarlock:dev"}
    spec:
      serviceAccountName: oarlock-controller
      # A Service would otherwise set ARGO_* or ETCD_* variables, which are read as settings.
      enableServiceLinks: false
      nodeSelector: {"kubernetes.io/os":"linux"}
      priorityClassName: "oarlock-controller-oarlock"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-controller}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-controller}
      securityContext: {"fsGroup":65532,"runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      containers:
        - name: controller
          image: "oarlock:dev"
          command: [oarlock-controller]
          args:
            - --name=$(POD_NAME)
            - --namespace=$(POD_NAMESPACE)
            - --configmap=workflow-controller-configmap
            - --helper-image=$(HELPER_IMAGE)
            - --gossip-address=[$(POD_IP)]:7946
            - --http-address=:6060
            - --metrics-port=9090
            - --etcd-endpoints=https://oarlock-etcd-0.oarlock-etcd.$(POD_NAMESPACE).svc:2379,https://oarlock-etcd-1.oarlock-etcd.$(POD_NAMESPACE).svc:2379,https://oarlock-etcd-2.oarlock-etcd.$(POD_NAMESPACE).svc:2379
            - --etcd-auto-tls
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: HELPER_IMAGE
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['oarlock.dev/helper-image']"}}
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
          imagePullPolicy: IfNotPresent
          resources: {"requests":{"cpu":"250m","memory":"256Mi"}}
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oarlock-controller
  namespace: "oarlock"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: oarlock-controller}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: oarlock-controller
  namespace: "oarlock"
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
---
apiVersion: v1
kind: Service
metadata:
  name: oarlock-etcd
  namespace: "oarlock"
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
  namespace: "oarlock"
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
      labels: {"app.kubernetes.io/name":"oarlock-etcd","istio.io/dataplane-mode":"none","sidecar.istio.io/inject":"false","velero.io/exclude-from-backup":"true"}
      annotations: {"backup.velero.io/backup-volumes-excludes":"data","linkerd.io/inject":"disabled"}
    spec:
      automountServiceAccountToken: false
      # A Service would otherwise set ARGO_* or ETCD_* variables, which are read as settings.
      enableServiceLinks: false
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"effect":"NoExecute","key":"node.kubernetes.io/unreachable","operator":"Exists"}]
      priorityClassName: "oarlock-controller-oarlock"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          # Otherwise a control plane or a cordoned node would count as an empty place, and keep a pod Pending.
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-etcd}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oarlock-etcd}
      securityContext: {"fsGroup":65532,"runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}}
      initContainers:
        # It finds out whether a member with no data founds the cluster, or replaces a lost member.
        - name: prepare
          image: "oarlock:dev"
          command: [oarlock-controller, --prepare-etcd=/config/etcd.yaml]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: OARLOCK_ETCD_CONFIG
              value: |
                name: $(POD_NAME)
                data-dir: /var/lib/etcd/data
                listen-client-urls: https://0.0.0.0:2379
                listen-peer-urls: https://0.0.0.0:2380
                listen-metrics-urls: http://0.0.0.0:2381
                advertise-client-urls: https://$(POD_NAME).oarlock-etcd.$(POD_NAMESPACE).svc:2379
                initial-advertise-peer-urls: https://$(POD_NAME).oarlock-etcd.$(POD_NAMESPACE).svc:2380
                initial-cluster: oarlock-etcd-0=https://oarlock-etcd-0.oarlock-etcd.$(POD_NAMESPACE).svc:2380,oarlock-etcd-1=https://oarlock-etcd-1.oarlock-etcd.$(POD_NAMESPACE).svc:2380,oarlock-etcd-2=https://oarlock-etcd-2.oarlock-etcd.$(POD_NAMESPACE).svc:2380
                client-transport-security: { client-cert-auth: true, trusted-ca-file: /tls/ca.crt, cert-file: /tls/tls.crt, key-file: /tls/tls.key }
                # All members have one certificate, so a peer's address proves nothing. A proxy or stale DNS would fail the check.
                peer-transport-security: { client-cert-auth: true, trusted-ca-file: /tls/ca.crt, cert-file: /tls/tls.crt, key-file: /tls/tls.key, skip-client-san-verification: true }
                auto-compaction-mode: periodic
                auto-compaction-retention: 10m
                quota-backend-bytes: 536870912
          imagePullPolicy: IfNotPresent
          resources: {"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: config, mountPath: /config}
      containers:
        - name: etcd
          image: "registry.k8s.io/etcd:3.7.0-0"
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
          imagePullPolicy: IfNotPresent
          resources: {"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext: {"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}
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
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oarlock-etcd
  namespace: "oarlock"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: oarlock-etcd}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: oarlock-etcd
  namespace: "oarlock"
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
---
# Service accounts otherwise share one level, where a burst of steps and other controllers would queue behind each other.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: oarlock-controller-oarlock
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 100
    lendablePercent: 90
    limitResponse:
      type: Queue
      queuing: {queues: 128, handSize: 6, queueLengthLimit: 50}
---
# A replica that cannot renew a Lease gives its shards up, so those requests wait behind no work.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: oarlock-controller-oarlock-leases
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: oarlock-controller, namespace: "oarlock"}
      resourceRules:
        - {verbs: ["*"], apiGroups: [coordination.k8s.io], resources: [leases], namespaces: ["*"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: oarlock-controller-oarlock
spec:
  matchingPrecedence: 1100
  priorityLevelConfiguration: {name: oarlock-controller-oarlock}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: oarlock-controller, namespace: "oarlock"}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
---
# An upgrade of Argo's chart with its old values would otherwise put two controllers on Oarlock's workflows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: oarlock-controller-oarlock
spec:
  # The policy sees other people's workloads too, and must never be in their way.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, statefulsets]}
  matchConditions:
    - name: was-filtered
      expression: oldObject.spec.template.spec.?initContainers.orValue([]).exists(c, c.name == 'oarlock-filter')
    - name: will-run
      expression: object.spec.?replicas.orValue(1) != 0 && !has(object.metadata.deletionTimestamp)
  validations:
    - expression: >-
        object.spec.template.spec.?initContainers.orValue([]).exists(c, c.name == 'oarlock-filter') &&
        object.spec.template.spec.containers.exists(c, c.?env.orValue([]).exists(e,
        e.name == 'KUBECONFIG' && e.?value.orValue('') == '/var/run/oarlock-filter/kubeconfig'))
      reason: Forbidden
      message: >-
        Without its filter, Argo's controller would run Oarlock's workflows too.
        Keep the values of `oarlock doctor --filter-values`, or return every namespace and set Oarlock's value argo.keepFilter to false.
    - expression: >-
        [oldObject, object].map(o, o.spec.template.spec.containers.exists(c, c.?env.orValue([]).exists(e,
        e.name == 'WORKFLOW_GC_PERIOD' && e.?value.orValue('') == '876000h'))) != [true, false]
      reason: Forbidden
      message: >-
        With another WORKFLOW_GC_PERIOD, Argo's controller would delete the offloaded nodes of the workflows that its filter hides.
        Keep the values of `oarlock doctor --filter-values`.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: oarlock-controller-oarlock
spec:
  policyName: oarlock-controller-oarlock
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "oarlock"}
---
apiVersion: v1
kind: Service
metadata:
  name: oarlock-controller
  namespace: "oarlock"
  labels: {"app.kubernetes.io/name":"oarlock-controller"}
spec:
  # Each replica reports only its own shards, so one address for all would be of no use.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {"app.kubernetes.io/name":"oarlock-controller"}
  ports:
    - {name: http, port: 6060, targetPort: http}
    - {name: metrics, port: 9090, targetPort: metrics}
---
# Kubernetes adds these rules to its role `edit`, and so to each role above that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarlock-controller-oarlock-edit
  labels: {"rbac.authorization.k8s.io/aggregate-to-edit":"true"}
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
      - workflows/finalizers
      - cronworkflows/finalizers
    verbs: ["get","list","watch","create","update","patch","delete","deletecollection"]
---
# Kubernetes adds these rules to its role `view`, and so to each role above that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: oarlock-controller-oarlock-view
  labels: {"rbac.authorization.k8s.io/aggregate-to-view":"true"}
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
    verbs: ["get","list","watch"]
