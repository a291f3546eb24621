# More fields for an overlay's `images` and `namespace` to change.
images:
  - kind: Deployment
    path: spec/template/metadata/annotations/oarlock.dev\/helper-image
namespace:
  - kind: FlowSchema
    path: spec/rules/subjects/serviceAccount/namespace
  - kind: ValidatingAdmissionPolicyBinding
    path: spec/matchResources/namespaceSelector/matchLabels/kubernetes.io\/metadata.name
