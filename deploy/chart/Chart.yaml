apiVersion: v2
name: oarlock
description: A replacement for Argo Workflows' controller in which every replica works.
type: application
version: 0.1.0
# The image's tag, unless the value `image` names one.
appVersion: dev
annotations:
  # Where a release has pushed its image. It is no value, so that `helm upgrade --reuse-values` does not keep an old image.
  oarlock.dev/registry: ""
# Scheduling gates are stable from 1.30.
kubeVersion: ">=1.30.0-0"
