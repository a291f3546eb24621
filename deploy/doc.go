// Package deploy writes the Kubernetes objects that install Oarlock.
//
// The Helm chart in chart/ is their only source. This package renders it without Helm, and `make manifests` writes the
// result to kustomize/. The RBAC rules are defined in internal/install, where a replica checks them too, and `make
// manifests` copies them into the chart.
//
// The output depends on the options alone and holds no secret, so it can be
// kept in version control and applied again.
package deploy
