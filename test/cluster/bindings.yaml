# A CRD of Argo's that somebody else has installed.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: workfloweventbindings.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: WorkflowEventBinding, plural: workfloweventbindings}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
