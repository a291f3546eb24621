{{- if and .Values.flowSchema (not .Values.namespaced) }}
{{- $name := include "oarlock.outerName" . -}}
# Service accounts otherwise share one level, where a burst of steps and other controllers would queue behind each other.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  {{- include "oarlock.labels" . }}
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
  name: {{ $name }}-leases
  {{- include "oarlock.labels" . }}
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: oarlock-controller, namespace: {{ toJson .Release.Namespace }}}
      resourceRules:
        - {verbs: ["*"], apiGroups: [coordination.k8s.io], resources: [leases], namespaces: ["*"]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}
  {{- include "oarlock.labels" . }}
spec:
  matchingPrecedence: 1100
  priorityLevelConfiguration: {name: {{ $name }}}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: oarlock-controller, namespace: {{ toJson .Release.Namespace }}}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
