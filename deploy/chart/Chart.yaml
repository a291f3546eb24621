apiVersion: v2
name: oarlock
description: A replacement for Argo Workflows' controller in which every replica works.
type: application
version: 0.1.0
# The image's tag, unless the value `image` names one.
appVersion: dev
# Scheduling gates are stable from 1.30.
kubeVersion: ">=1.30.0-0"
