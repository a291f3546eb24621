# Written by `make manifests`, from deploy/chart. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflows.argoproj.io
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    # Once it exists the chart leaves it out, which Argo CD would count as out of sync.
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: Workflow
    listKind: WorkflowList
    singular: workflow
    plural: workflows
    shortNames: ["wf"]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: Age, type: date, format: date-time, jsonPath: .status.startedAt}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflowtemplates.argoproj.io
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    # Once it exists the chart leaves it out, which Argo CD would count as out of sync.
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: WorkflowTemplate
    listKind: WorkflowTemplateList
    singular: workflowtemplate
    plural: workflowtemplates
    shortNames: ["wftmpl"]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterworkflowtemplates.argoproj.io
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    # Once it exists the chart leaves it out, which Argo CD would count as out of sync.
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: argoproj.io
  scope: Cluster
  names:
    kind: ClusterWorkflowTemplate
    listKind: ClusterWorkflowTemplateList
    singular: clusterworkflowtemplate
    plural: clusterworkflowtemplates
    shortNames: ["clusterwftmpl","cwft"]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronworkflows.argoproj.io
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    # Once it exists the chart leaves it out, which Argo CD would count as out of sync.
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: CronWorkflow
    listKind: CronWorkflowList
    singular: cronworkflow
    plural: cronworkflows
    shortNames: ["cwf","cronwf"]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflowtaskresults.argoproj.io
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    # Once it exists the chart leaves it out, which Argo CD would count as out of sync.
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: WorkflowTaskResult
    listKind: WorkflowTaskResultList
    singular: workflowtaskresult
    plural: workflowtaskresults
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflowtasksets.argoproj.io
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    # Once it exists the chart leaves it out, which Argo CD would count as out of sync.
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: WorkflowTaskSet
    listKind: WorkflowTaskSetList
    singular: workflowtaskset
    plural: workflowtasksets
    shortNames: ["wfts"]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflowartifactgctasks.argoproj.io
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    # Once it exists the chart leaves it out, which Argo CD would count as out of sync.
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: WorkflowArtifactGCTask
    listKind: WorkflowArtifactGCTaskList
    singular: workflowartifactgctask
    plural: workflowartifactgctasks
    shortNames: ["wfat"]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workfloweventbindings.argoproj.io
  # Deleting a CRD deletes every object of its kind.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    # Once it exists the chart leaves it out, which Argo CD would count as out of sync.
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: argoproj.io
  scope: Namespaced
  names:
    kind: WorkflowEventBinding
    listKind: WorkflowEventBindingList
    singular: workfloweventbinding
    plural: workfloweventbindings
    shortNames: ["wfeb"]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-map-type: atomic, x-kubernetes-preserve-unknown-fields: true}
