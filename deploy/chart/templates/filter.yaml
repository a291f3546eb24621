{{- if and (include "oarlock.onByDefault" .Values.argo.keepFilter) (not .Values.namespaced) }}
{{- $name := include "oarlock.outerName" . -}}
# An upgrade of Argo's chart with its old values would otherwise put two controllers on Oarlock's workflows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  {{- include "oarlock.labels" . }}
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
  name: {{ $name }}
  {{- include "oarlock.labels" . }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ include "oarlock.argoNamespace" . | toJson }}}
{{- end }}
