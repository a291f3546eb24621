// Package deploy writes the Kubernetes objects that install Oarlock.
//
// The Helm chart in chart/ is their one source. This package renders it without Helm,
// and `make manifests` writes what it renders to kustomize/. The rights come from
// internal/install, where a replica checks them, and reach the chart in the same way.
//
// The output depends on the options alone and holds no secret, so it can be
// kept in version control and applied again.
package deploy
