# A whole installation. Where Argo's CRDs are installed already, use base/ alone.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [crds, base]
