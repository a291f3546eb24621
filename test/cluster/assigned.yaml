# Does to pods what OpenShift's restricted-v2 does: it assigns a user and a group for volumes, and refuses any other.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: assigned}
spec:
  reinvocationPolicy: Never
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{securityContext: Object.spec.securityContext{
            runAsUser: object.spec.?securityContext.?runAsUser.orValue(1000620000),
            fsGroup: object.spec.?securityContext.?fsGroup.orValue(1000620000)}}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: assigned}
spec: {policyName: assigned}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: assigned}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations:
    - message: not the assigned user
      expression: >-
        object.spec.securityContext.runAsUser == 1000620000 && object.spec.securityContext.fsGroup == 1000620000 &&
        (object.spec.containers + object.spec.?initContainers.orValue([]))
          .all(c, c.?securityContext.?runAsUser.orValue(1000620000) == 1000620000)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: assigned}
spec: {policyName: assigned, validationActions: [Deny]}
