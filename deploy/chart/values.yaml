# docs/reference/configuration.md describes these values. `oarlock manifests --values` takes the same.

replicas: 3
# The count to start with. It cannot be changed here afterwards: use `oarlock reshard`.
shards: 16

# The controller and the helpers that run in pods. By default [REGISTRY/]oarlock:VERSION.
image: ""
# HOST[/PATH] of a mirror that holds every image not named in full, etcd's too.
registry: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Run the workflows of one namespace only, with no cluster-wide permissions.
namespaced: false
# That namespace. By default the installation's.
managedNamespace: ""

# The namespaces to take over from Argo, such as [team-a], or ["*", -team-c] for all but one.
# Unless this is a list, `oarlock adopt` and `oarlock return` decide.
# adopt: []

# The pull secrets that the controller may read, wherever workflows run, to look up the command of a private image.
readPullSecrets:
  names: []
  # Every Secret, whatever its name or type.
  all: false

# A failed step keeps the end of its log in its workflow, where anyone who may read the workflow can read it.
# This turns that off, and takes away the controller's permission to read logs.
noLastLines: false

argo:
  # The version of Argo to follow where versions conflict, such as "3.6" or "3.7.10". By default 4.1.
  version: ""
  # Where Argo's ConfigMap and leader Lease are. By default the installation's namespace.
  namespace: ""
  configMap: workflow-controller-configmap
  # If not empty, that ConfigMap is created with these settings, such as instanceID.
  config: {}
  # Refuse an update that takes Oarlock's filter off Argo's controller. A namespaced installation cannot.
  keepFilter: true

# Install those of Argo's CRDs that the cluster lacks. None is ever changed or removed.
crds: true
networkPolicy: true
# A share of the API server of its own. A namespaced installation has none.
flowSchema: true
# Have `helm uninstall` run `oarlock release` first.
releaseOnUninstall: true
# A PriorityClass for the pods that name none. A namespaced installation has none.
priorityClass: true
# Let holders of Kubernetes' roles view, edit and admin use workflows. A namespaced installation does not.
aggregateRoles: true
# Name no user or group in the pods, because the cluster assigns them. If this is not set, it is true on OpenShift.
# assignedUserIDs: true
# For every object and pod, except etcd's claims.
commonLabels: {}

# For Prometheus's operator. The labels are those by which your Prometheus selects.
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""
  honorLabels: false
  metricRelabelings: []
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  # By default the installation's.
  namespace: ""
  # By default grafana_dashboard: "1".
  labels: {}
  annotations: {}

autoscaler:
  enabled: false
  # The least is `replicas`.
  maxReplicas: 8
  # The share of the CPU request to aim for.
  cpuPercent: 80

# The controller's pods.
args: []
env: []
resources:
  requests: {cpu: 250m, memory: 256Mi}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
serviceAccountAnnotations: {}
serviceAnnotations: {}
# With any, they replace the chart's own.
topologySpreadConstraints: []
# Each key replaces the chart's own. Those meet the restricted Pod Security Standard.
podSecurityContext: {}
securityContext: {}
extraContainers: []
extraInitContainers: []
volumes: []
volumeMounts: []

etcd:
  # The URLs of an etcd of your own. With any, the bundled one is left out.
  endpoints: []
  prefix: ""
  # A Secret with ca.crt, tls.crt and tls.key.
  tlsSecret: ""
  # A Secret with username and password.
  authSecret: ""

  # The bundled one.
  image: ""
  # The image of the init container that replaces a lost member. By default the controller's, so that an upgrade restarts etcd.
  initImage: ""
  storageClass: ""
  storage: 2Gi
  # Labels of its claims, such as velero.io/exclude-from-backup: "true". Like the two above, they cannot change after the install.
  claimLabels: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # No two members share a Kubernetes node while another has none. If false, that is only preferred.
  requireSpread: true
  topologySpreadConstraints: []
  podLabels: {}
  podAnnotations: {}
  podSecurityContext: {}
  securityContext: {}
