# Gives every pod the resolver that a kubelet with a cluster DNS would, so that the chart is installed as it is.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: cluster-dns}
spec:
  reinvocationPolicy: Never
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: "/spec/dnsPolicy", value: "None"},
           JSONPatch{op: "add", path: "/spec/dnsConfig", value: {"nameservers": ["10.96.0.1"], "searches": ["cluster.local"]}},
           JSONPatch{op: "add", path: "/spec/dnsConfig/options", value: [{"name": "ndots", "value": "5"}]}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: cluster-dns}
spec: {policyName: cluster-dns}
