# Argo's own images name a user that is not root. Those that run.sh makes name none, so their pods are given one.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: argos-user}
spec:
  reinvocationPolicy: Never
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  matchConditions:
    - {name: argo, expression: "object.spec.containers[0].image.matches('/(workflow-controller|argocli):')"}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/spec/containers/0/securityContext/runAsUser", value: 8737}]'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: argos-user}
spec: {policyName: argos-user}
